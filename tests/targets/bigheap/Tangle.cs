// A heap with poor locality: every reference leads to a random place.
static class Tangle {
    static readonly Link[] Lists = new Link[16];
    static Item[] Items;

    // A unit is ten objects: four links of long lists, three items that links and other items share, and their names.
    public static void Build(int units, Random random) {
        var names = Shuffled(3 * units, i => $"item {random.Next()} of {i % 1000}", random);
        Items = Shuffled(3 * units, i => new Item { Name = names[i] }, random);
        var links = Shuffled(4 * units, _ => new Link(), random);
        foreach (var item in Items) item.Peer = Items[random.Next(Items.Length)];
        for (int i = 0; i < links.Length; i++) {
            links[i].Item = Items[random.Next(Items.Length)];
            links[i].Next = Lists[i % Lists.Length];
            Lists[i % Lists.Length] = links[i];
        }
        Array.Clear(names);
        Array.Clear(links);
    }

    static T[] Shuffled<T>(int count, Func<int, T> make, Random random) {
        var made = new T[count];
        for (int i = 0; i < count; i++) made[i] = make(i);
        for (int i = count - 1; i > 0; i--) {
            int other = random.Next(i + 1);
            (made[i], made[other]) = (made[other], made[i]);
        }
        return made;
    }
}

class Link { public Link Next; public Item Item; }
class Item { public string Name; public Item Peer; }

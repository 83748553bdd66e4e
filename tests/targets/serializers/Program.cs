// serializers FILE [fixed]
// Reads the XML message in FILE ten times a second, each time with a new XmlSerializer, whose assembly never unloads.
// With "fixed" it keeps one serializer.
using System.Xml.Serialization;

namespace Billing;

public class Invoice {
    public int Number { get; set; }
    public string Customer { get; set; }
    public List<decimal> Amounts { get; set; }
}

class Inbox {
    readonly bool _caches;
    XmlSerializer _serializer;

    public Inbox(bool caches) => _caches = caches;

    public Invoice Parse(string message) {
        if (_serializer == null || !_caches)
            _serializer = new XmlSerializer(typeof(Invoice), new XmlRootAttribute("invoice")); // line: serializer
        return (Invoice)_serializer.Deserialize(new StringReader(message));
    }

    // Decoy: the framework caches the assembly of this constructor.
    public void Acknowledge(Invoice invoice) => new XmlSerializer(typeof(int)).Serialize(TextWriter.Null, invoice.Number);
}

static class Program {
    static void Main(string[] args) {
        string message = File.ReadAllText(args[0]);
        var inbox = new Inbox(args.Contains("fixed"));
        Decoys.Pace.Run(10, _ => inbox.Acknowledge(inbox.Parse(message)));
    }
}

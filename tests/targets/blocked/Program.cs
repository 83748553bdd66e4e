// blocked waits | awaits | starve | hot | initializer | healthy
// Threads and async methods that wait for good, each in a known way. It prints "ready" once all of them do.
//   waits     a named thread for each kind of wait; "ready" is followed by NAME=ID for each, with the system's ids
//   awaits    suspended async methods, from a Release and a Debug build
//   starve    a pool of four threads, all blocked, with ten more items in its queue
//   hot       a task that blocks after the JIT has inlined its method, as .NET 8 and later do
//   initializer  a static constructor and another user of its class wait for each other
//   healthy   an idle pool, and nothing wrong
// A comment "line: X" marks a line that the tests look up.
using Blocked;

switch (args[0]) {
case "waits":
    Waits.Start();
    break;
case "awaits":
    Blocked.Release.Awaits.Start();
    Blocked.Debug.Awaits.Start();
    break;
case "starve":
    Starvation.Start();
    break;
case "hot":
    Hot.Start();
    break;
case "initializer":
    Initializer.Start();
    break;
case "healthy":
    Task.Run(() => { }).Wait();
    break;
}
Threads.AwaitQuiet();
Console.WriteLine($"ready {Threads.Ids}");
Console.In.ReadToEnd();

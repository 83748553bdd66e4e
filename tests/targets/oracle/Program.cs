// oracle heap CORE               every object, reference and root of a core, as ClrMD sees them
// oracle mark CORE [--mapped]    only marks from the roots, optionally with ClrMD's faster reader, and times that
// oracle gcdump FILE READER.dll  every node of a .gcdump, as PerfView's reader inside dotnet-gcdump.dll sees them
// oracle lines ASSEMBLY          every sequence point and async method of its PDB, by System.Reflection.Metadata
// Each prints one JSON object.
using System.Text.Json;

object answer = args switch
{
    ["heap", var core] => Core.Describe(core),
    ["mark", var core] => Core.TimeMarking(core, mapped: false),
    ["mark", var core, "--mapped"] => Core.TimeMarking(core, mapped: true),
    ["gcdump", var file, var reader] => GCDump.Describe(file, reader),
    ["lines", var assembly] => Lines.Describe(assembly),
    _ => throw new ArgumentException("usage: oracle heap CORE | mark CORE [--mapped] | gcdump FILE READER.dll | lines ASSEMBLY"),
};
using Stream output = Console.OpenStandardOutput();
JsonSerializer.Serialize(output, answer);

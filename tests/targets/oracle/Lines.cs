using System.Reflection.Metadata;
using System.Reflection.Metadata.Ecma335;
using System.Reflection.PortableExecutable;

static class Lines
{
    static readonly Guid AsyncStepping = new("54FD2AC5-E925-401A-9C2A-F94F171072F8");

    public static object Describe(string assembly)
    {
        using PEReader pe = new(File.OpenRead(assembly));
        pe.TryOpenAssociatedPortablePdb(assembly, path => File.Exists(path) ? File.OpenRead(path) : null, out var provider, out _);
        MetadataReader pdb = provider.GetMetadataReader();
        MetadataReader types = pe.GetMetadataReader();

        var points =
            from method in pdb.MethodDebugInformation
            from point in pdb.GetMethodDebugInformation(method).GetSequencePoints()
            select new object[]
            {
                MetadataTokens.GetToken(method.ToDefinitionHandle()),
                point.Offset,
                point.IsHidden ? null : $"{point.StartLine} {pdb.GetString(pdb.GetDocument(point.Document).Name)}",
            };
        var machines =
            from custom in pdb.CustomDebugInformation.Select(pdb.GetCustomDebugInformation)
            where pdb.GetGuid(custom.Kind) == AsyncStepping
            let type = types.GetMethodDefinition((MethodDefinitionHandle)custom.Parent).GetDeclaringType()
            select new[] { MetadataTokens.GetToken(type), CountAwaits(pdb.GetBlobReader(custom.Value)) };
        return new
        {
            guid = Convert.ToHexString(pdb.DebugMetadataHeader.Id.AsSpan(0, 16)),
            ready_to_run = pe.PEHeaders.CorHeader.ManagedNativeHeaderDirectory.Size > 0,
            points = points.ToList(),
            machines = machines.ToList(),
        };
    }

    static int CountAwaits(BlobReader blob)
    {
        int count = 0;
        for (blob.Offset = 4; blob.RemainingBytes > 0; count++)
        {
            blob.Offset += 8;
            blob.ReadCompressedInteger();
        }
        return count;
    }
}

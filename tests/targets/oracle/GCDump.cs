using System.Reflection;

// The reader is in no library package, so it is loaded from the tool and called through `dynamic`.
static class GCDump
{
    public static object Describe(string file, string reader)
    {
        Assembly tool = Assembly.LoadFrom(reader);
        dynamic dump = Activator.CreateInstance(tool.GetType("GCHeapDump", throwOnError: true), file);
        dynamic graph = dump.MemoryGraph;
        Type nodeIndex = graph.RootIndex.GetType();
        dynamic nodeStorage = graph.AllocNodeStorage();
        dynamic typeStorage = graph.AllocTypeNodeStorage();

        var nodes = new List<object>();
        for (int i = 0; i < (int)graph.NodeIndexLimit; i++)
        {
            dynamic index = Enum.ToObject(nodeIndex, i);
            dynamic node = graph.GetNode(index, nodeStorage);
            dynamic type = node.GetType(typeStorage);
            var children = new List<int>();
            for (int child = (int)node.GetFirstChildIndex(); child >= 0; child = (int)node.GetNextChildIndex())
                children.Add(child);
            nodes.Add(new { type = type.Name, module = type.ModuleName, size = node.Size, address = graph.GetAddress(index), children });
        }

        return new
        {
            process = dump.ProcessName,
            pid = dump.ProcessID,
            time = dump.TimeCollected,
            tool = dump.CreationTool,
            log = dump.CollectionLog,
            bytes = graph.TotalSize,
            root = (int)graph.RootIndex,
            nodes,
        };
    }
}

using System.Reflection;
using System.Reflection.Emit;
using System.Runtime.Loader;

namespace Roots;

class InCollectibleStatic { }
class InCollectibleThreadStatic { }
class InUnloadingStatic { }

// The plugins are this same assembly, loaded again into a collectible context.
class LoadedPlugin
{
    public static object Held;
    [ThreadStatic] public static object PerThread;

    public LoadedPlugin()
    {
        Held = new InCollectibleStatic();
        PerThread = new InCollectibleThreadStatic();
    }
}

class UnloadingPlugin
{
    public static object Held;

    public UnloadingPlugin() => Held = new InUnloadingStatic();
}

static class Collectible
{
    public static AssemblyLoadContext Loaded;
    public static object Straggler;

    public static void Fill()
    {
        Loaded = new AssemblyLoadContext("loaded", isCollectible: true);
        Parking.Start(() =>
        {
            Create(Loaded, typeof(LoadedPlugin), keep: false);
            Parking.Park();
        });

        var unloading = new AssemblyLoadContext("unloading", isCollectible: true);
        Create(unloading, typeof(UnloadingPlugin), keep: true);
        unloading.Unload();
    }

    static void Create(AssemblyLoadContext context, Type type, bool keep)
    {
        object plugin = context.LoadFromAssemblyPath(type.Assembly.Location).CreateInstance(type.FullName);
        if (keep) Straggler = plugin;
    }
}

class InEmittedField { }
class InEmittedStatic { }
class InControlField { }
class InFormulaField { }

static class Emitted
{
    public static object Plain, Control, Formulas;

    public static void Fill()
    {
        ModuleBuilder module = AssemblyBuilder
            .DefineDynamicAssembly(new AssemblyName("@emitted"), AssemblyBuilderAccess.Run)
            .DefineDynamicModule("emitted");

        Plain = Emit(module, "Made.AtRunTime", "Payload", new InEmittedField());
        Plain.GetType().GetField("Shared").SetValue(null, new InEmittedStatic());
        Control = Emit(module, "Esc\u001bc\u009b31m.Bell\u0007\u007f\nHostile", "title\u001b]0;x\u0007\r", new InControlField());
        Formulas = new[] { "=equals(1)", "+plus", "-minus", "@at", "\t=tab", "\r=return", "say \"a\";=b" }
            .Select(name => Emit(module, name + "Hostile", name + "field", new InFormulaField()))
            .ToArray();
    }

    static object Emit(ModuleBuilder module, string name, string field, object value)
    {
        TypeBuilder builder = module.DefineType(name, TypeAttributes.Public);
        builder.DefineField(field, typeof(object), FieldAttributes.Public);
        builder.DefineField("Shared", typeof(object), FieldAttributes.Public | FieldAttributes.Static);
        Type type = builder.CreateType();
        object instance = Activator.CreateInstance(type);
        type.GetField(field).SetValue(instance, value);
        return instance;
    }
}

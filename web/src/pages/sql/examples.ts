export const TABLES = ["objects", "types", "refs", "roots", "strings", "fields", "stacks", "frames", "timeline", "gcs"];

export const EXAMPLES: [title: string, query: string][] = [
  [
    "What retains most",
    "SELECT address, type, retained, retained_objects\nFROM objects\nORDER BY retained DESC LIMIT 50",
  ],
  [
    "Your own types",
    "SELECT name, count, bytes, retained, dead_count\nFROM types\nWHERE NOT framework AND count + dead_count > 0\nORDER BY retained DESC",
  ],
  [
    "The largest statics",
    "SELECT r.name, o.address, o.type, o.retained\nFROM roots r JOIN objects o ON o.id = r.object_id\nWHERE r.kind = 'static'\nORDER BY o.retained DESC LIMIT 50",
  ],
  [
    "Fields that hold strings",
    "SELECT r.from_type, r.field, count(*) AS count\nFROM refs r JOIN objects holder ON holder.id = r.from_id\nWHERE r.to_type = 'System.String' AND holder.live\nGROUP BY 1, 2 ORDER BY count DESC",
  ],
];

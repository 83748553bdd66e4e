# Prometheus rules for the metrics of `heapwhy watch --listen`.
groups:
  - name: heapwhy
    rules:
      - alert: DotnetMemoryWillRunOut
        expr: min without (limit) (heapwhy_time_to_limit_seconds) < 4 * 3600
        for: 15m # a program that warms up grows too
        annotations:
          summary: "{{ $labels.name }} reaches its memory limit in {{ $value | humanizeDuration }}"
      - alert: DotnetRanOutOfMemory
        expr: increase(heapwhy_process_ends_total{cause!="other"}[15m]) > 0
        annotations:
          summary: "{{ $labels.name }} ran out of memory ({{ $labels.cause }}); heapwhy's log names the recording"

# Groups, sorts and converts orders for good. The argument plants a leak: variable, events, or none.
param($Plant)

$history = [System.Collections.Generic.List[object]]::new()
for ($round = 0; ; $round++) {
    $orders = 1..40 | ForEach-Object { [pscustomobject]@{ Id = $_; Region = "r$($_ % 5)"; Total = Get-Random 1000 } }
    $totals = $orders | Where-Object Total -GT 100 | Group-Object Region | Sort-Object Count | Select-Object Name, Count
    $report = $totals | ConvertTo-Json | ConvertFrom-Json | ConvertTo-Csv | Out-String
    $null = Get-ChildItem $PSHOME -Filter *.json | Format-Table | Out-String
    try { Get-Item "absent-$round" -ErrorAction Stop } catch { $null = $_.Exception.Message -match 'absent-(\d+)' }

    if ($Plant -eq 'variable') { $history.Add([pscustomobject]@{ Report = $report; Orders = $orders }) }
    if ($Plant -eq 'events') {
        $null = Register-ObjectEvent ([System.Timers.Timer]::new()) Elapsed -MessageData $orders -Action { }
    }
    # By then $Error is full.
    if ($round -eq 300) { 'ready' }
}

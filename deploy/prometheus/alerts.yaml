# Assumes a scrape job named muster; see docs/monitoring.md.
groups:
  - name: muster
    rules:
      - alert: MusterDown
        expr: up{job="muster"} == 0
        for: 2m
        labels: { severity: critical }
        annotations:
          summary: The coordinator does not answer. Pods run on, but no fault is recovered from.
      - alert: MusterDatabaseRefusesWrites
        expr: muster_database_writable == 0
        for: 1m
        labels: { severity: critical }
        annotations:
          summary: The coordinator cannot store anything, so it recovers nothing. Check its disk.
      - alert: MusterBreakerOpen
        expr: muster_breaker_open == 1
        for: 1m
        labels: { severity: critical }
        annotations:
          summary: Many hosts fell silent or failed together, and their work is not moved. See muster breaker.
      - alert: MusterJobNotRecovering
        expr: muster_recovering_oldest_seconds > 600
        labels: { severity: critical }
        annotations:
          summary: A job has not run for {{ $value | humanizeDuration }} since a fault. Run `muster status`.
      - alert: MusterNeedsPerson
        expr: muster_problems_needing_person > 0
        for: 15m
        labels: { severity: warning }
        annotations:
          summary: Muster cannot mend {{ $value }} of the fleet's problems. Run `muster status`.
      - alert: MusterManyChipsUnhealthy
        expr: muster_chips{health="Unhealthy"} / ignoring (health) sum without (health) (muster_chips) > 0.05
        for: 15m
        labels: { severity: warning }
        annotations:
          summary: '{{ $value | humanizePercentage }} of the chips are unhealthy. Run `muster faults`.'
      - alert: MusterAutomationOff
        expr: muster_automation_running == 0
        for: 4h
        labels: { severity: warning }
        annotations:
          summary: Automation has been paused, or only observing, for four hours.
      - alert: MusterClaimsStarved
        expr: muster_claim_pods_awaited > 0
        for: 30m
        labels: { severity: warning }
        annotations:
          summary: Claims have waited for pods for half an hour. Run `muster get claims -A`.
      - alert: MusterSlowCommits
        expr: histogram_quantile(0.99, rate(muster_engine_batch_seconds_bucket[10m])) > 0.5
        for: 10m
        labels: { severity: warning }
        annotations:
          summary: Commits are slow, which delays every recovery. Check the coordinator's disk and CPU.

import sys
import traceback
from collections import Counter

from tests.core.simulation import run, run_on_all_servers

failed, events = 0, Counter()
for seed in range(int(sys.argv[1]), int(sys.argv[2]) + 1):
    try:
        events += run_on_all_servers(seed)
        run(seed, steps=30, named=False)
    except Exception as error:
        failed += 1
        print(seed, repr(error)[:200], traceback.extract_tb(error.__traceback__)[-1].name, flush=True)
print(*(f"{count:7} {event}" for event, count in sorted(events.items())), f"{failed} failed", sep="\n")
sys.exit(bool(failed))

"""Usage: python what_if.py TRACE"""

import sys

import warpclock

trace = sys.argv[1]
result = warpclock.run(trace, gpu="a100", set={"sm.count": 54}, cold=True)
print(f"{result.cycles:,} cycles on half an A100")

sweep = warpclock.sweep(trace, {"gpu": ["a100", "h100-sxm", "h200"]}, baseline={"gpu": "a100"}, cold=True)
print(sweep.to_pandas()[["gpu", "time_us", "speedup"]])

limit = warpclock.explain(trace, cold=True).kernels[0].limits[0]
print(f"On an H100, {' '.join(limit.settings)} saves {limit.saved:.0%}: the limit is {limit.resource}")

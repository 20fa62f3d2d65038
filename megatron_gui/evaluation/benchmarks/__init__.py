"""A new benchmark is one module and one line here."""

from megatron_gui.evaluation.benchmarks import agentnetbench, aitw, android_control, cagui, grounding, mind2web, records
from megatron_gui.evaluation.benchmarks.base import Benchmark

BENCHMARKS: dict[str, Benchmark] = {
    "agentnetbench": agentnetbench.BENCHMARK,
    "aitw": aitw.BENCHMARK,
    "android_control": android_control.BENCHMARK,
    "cagui": cagui.BENCHMARK,
    "mind2web": mind2web.BENCHMARK,
    "osworld_g": grounding.OSWORLD_G,
    "records": records.BENCHMARK,
    "screenspot": grounding.SCREENSPOT,
    "screenspot_pro": grounding.SCREENSPOT_PRO,
    "screenspot_v2": grounding.SCREENSPOT_V2,
}

"""FFmpeg's sound filters, on arrays."""

from fractions import Fraction

import av
import numpy as np
from av.filter import Graph

from cliptrace.core.arrays import Floats
from cliptrace.media.encode import sound_frame


def filter_sound(samples: Floats, rate: int, *filters: str) -> Floats:
    """Pass mono samples through filters such as "lowpass=3000". The result is at `rate` too."""
    graph = Graph()
    graph.threads = 1
    source = graph.add_abuffer(
        sample_rate=rate, format="fltp", layout="mono", time_base=Fraction(1, rate)
    )
    chain = *filters, f"aformat=sample_fmts=fltp:sample_rates={rate}:channel_layouts=mono"
    nodes = [graph.add(*text.split("=", 1)) for text in chain]
    graph.link_nodes(source, *nodes, graph.add("abuffersink")).configure()
    graph.push(sound_frame(samples, rate))
    graph.push(None)
    blocks = [np.zeros(0, np.float32)]
    while True:
        try:
            blocks.append(np.asarray(graph.pull().to_ndarray()[0], np.float32))
        except av.EOFError:
            return np.concatenate(blocks)

"""When each buffer of a network is made, and when it is read."""

from pvc.backend.kernels.layer import Buffer
from pvc.backend.schedule.lower import Network


class Lifetimes:
    """Times are indices of layers. Inputs are made at -1, and outputs last past the final layer."""

    def __init__(self, network: Network) -> None:
        self.made = dict.fromkeys(network.inputs, -1)
        self.made |= {layer.output: index for index, layer in enumerate(network.layers)}
        self.readers: dict[Buffer, list[int]] = {buffer: [] for buffer in self.made}
        for index, layer in enumerate(network.layers):
            for buffer in dict.fromkeys(read.buffer for read in layer.reads):
                if buffer.data is None:
                    self.readers[buffer].append(index)
        self.last = {buffer: max(readers, default=0) for buffer, readers in self.readers.items()}
        self.last |= dict.fromkeys(network.outputs, len(network.layers))

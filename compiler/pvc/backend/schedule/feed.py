"""An input that is too large for internal RAM arrives by rows, like any tensor inside a group."""

from dataclasses import replace

from pvc.backend.compiled import Block, Machine, Objective
from pvc.backend.kernels.kernel_set import menu
from pvc.backend.kernels.layer import Buffer, Layer, Operation, Read
from pvc.backend.kernels.movement import Copy
from pvc.backend.memory.arena import LiveRange
from pvc.backend.schedule.lower import Network
from pvc.backend.schedule.plan import Plan
from pvc.ir.graph import Tensor

_BAND = 2  # a row for each core


def must_stream(image: Tensor, machine: Machine) -> bool:
    limits = machine.largest_block, machine.internal_ram
    return any(limit is not None and image.size > limit for limit in limits)


def without_input(objective: Objective, image: Tensor) -> Objective:
    """The input's own block is external, and the budget for that pays for it."""
    if objective.external_ram:
        return replace(objective, external_ram=max(objective.external_ram - image.size, 1))
    return replace(objective, ram=objective.ram and max(objective.ram - image.size, 1))


def fed_by_rows(network: Network, image: Tensor, machine: Machine) -> Network:
    """A new first layer makes the first input, from nothing that the planner has to place."""
    rows, (buffer, *others) = image.shape[-3], network.inputs
    kernels = menu(Copy.of(buffer, rows, _BAND), machine.core.for_external_stores)
    kernels = tuple(kernel for kernel in kernels if kernel.band == _BAND)
    feed = Layer(image.name, ("Rows",), image.shape, 0, buffer, Operation(rows, ()), kernels)
    return replace(network, layers=(feed, *network.layers), inputs=tuple(others))


def with_input_block(plan: Plan, image: Tensor) -> Plan:
    """The last block holds the whole input, from which a plain run copies those rows."""
    whole, feed = Buffer(image.name, image.size), plan.steps[0]
    live = LiveRange(image.name, image.size, 0, 0)
    rows = feed.layer.operation.rows
    layer = replace(feed.layer, operation=Operation(rows, (Read.by_rows(whole, rows),)))
    return replace(
        plan,
        network=replace(plan.network, inputs=(whole, *plan.network.inputs)),
        steps=(replace(feed, layer=layer), *plan.steps[1:]),
        live_ranges={**plan.live_ranges, whole: live},
        capacities={**plan.capacities, whole: whole.size},
        blocks=(*plan.blocks, Block(whole.size + plan.machine.core.overread, external=True)),
        places={**plan.places, live: (len(plan.blocks), 0)},
        input_block=len(plan.blocks),
    )

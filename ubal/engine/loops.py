"""The compiled forms of `learning.train_epoch` and of scoring, for a net in each lane."""

from typing import Any, NamedTuple

import numpy as np

from ubal._support import Array
from ubal.core import Criterion, scores, streams
from ubal.engine import simd, terms
from ubal.engine.caching import cached, kernel, routine
from ubal.engine.kernels import copy, execute, machine_of, unit
from ubal.engine.program import (
    CONSTANTS,
    ERROR,
    GAIN,
    HELD,
    OCCUPIED,
    PHASE,
    RIGHT,
    ROW,
    STREAMS,
    WIDTH,
    Program,
)
from ubal.engine.simd import Memory, greater, load, pointer, shifted, splat, store, total, where
from ubal.engine.terms import Nets, Stopping

pick, margin, count_epoch = map(kernel, (streams.pick, scores.margin, terms.count_epoch))
FEW_PATTERNS = 4  # choosing among so few is quicker than fetching for each lane


class Work(NamedTuple):
    """The task, how it is shown and judged, and the nets that wait for a lane."""

    x: Array
    y: Array
    batch_size: int
    shuffle: bool
    rate_decay: float
    test: Criterion
    constants: Array  # a row for each setting
    waiting: Array  # rows of `Nets`
    totals: Array  # if wanted: for each waiting net that is scored, or each epoch of a lone one


class Clocks(NamedTuple):
    """For each row of `Nets`, where its streams and its decays stand."""

    orders: Array
    noise: Array
    phases: Array
    fallen: Array  # epochs for which the rate has fallen before this call
    until: int  # the epoch at which every net pauses


@kernel
def reshuffle(order: Any, n: int, counter: np.uint64) -> np.uint64:
    """Fisher–Yates. Returns where the stream stands afterwards."""
    for i in range(n - 1, 0, -1):
        simd.keep_rolled()
        counter += streams.GOLDEN
        j = np.int64(pick(counter, np.uint64(i + 1)))
        order[i], order[j] = order[j], order[i]
    return counter


@cached
def reshuffle_one(order: Array, counter: np.uint64) -> None:
    reshuffle(pointer(order), len(order), counter)


@kernel
def clamp(m: Memory, at: int, patterns: Array, rows: Any, lanes: int) -> None:
    """Give each lane its row of `patterns`. The vector ROW holds `rows` too."""
    units, values = patterns.shape[1], pointer(patterns)
    for j in range(units):
        if lanes == 1:
            m[at + j] = values[rows[0] * units + j]
        elif len(patterns) > FEW_PATTERNS:
            for lane in range(WIDTH):
                m[at + j * WIDTH + lane] = values[rows[lane] * units + j]
        else:
            chosen = splat(m, values[j])
            for row in range(1, len(patterns)):
                chosen = where(load(m, ROW) - row, chosen, splat(m, values[row * units + j]))
            store(m, at + j * WIDTH, chosen)


@kernel
def fill_lane(m: Memory, vector: int, lane: int, lanes: int, value: float) -> None:
    for j in range(lane, WIDTH, lanes):
        simd.keep_rolled()
        m[vector + j] = value


@routine
def move_weights(m: Memory, program: Program, weights: Array, lane: int, inwards: bool) -> None:
    """Copy a net's flat weights into its lane, or back."""
    lanes, flat = program.lanes, pointer(weights)
    for block in range(len(program.blocks)):
        shape = shifted(pointer(program.blocks), 4 * block)
        for i in range(shape[1]):
            for j in range(shape[2]):
                simd.keep_rolled()
                at = shape[0] + i * shape[3] + j * lanes + lane
                if inwards:
                    m[at] = m[at + program.to_next_weights] = flat[j]
                else:
                    flat[j] = m[at]
            flat = shifted(flat, shape[2])
    fill_lane(m, OCCUPIED, lane, lanes, 1.0 * inwards)


@kernel
def put_net(m: Memory, program: Program, work: Work, nets: Nets, net: int, lane: int) -> None:
    move_weights(m, program, nets.weights[net], lane, np.bool_(True))
    for k, constant in enumerate(work.constants[nets.settings[net]]):
        fill_lane(m, CONSTANTS + k * WIDTH, lane, program.lanes, constant)


@kernel
def judge(m: Memory, output: int, targets: Array, row: int, tolerance: float, lanes: int) -> Any:
    """The squared error; whether each output is right; whether the largest one should be on."""
    units = targets.shape[1]
    wanted, zero = shifted(pointer(targets), row * units), splat(m, 0)
    largest, winners_target = unit(m, output, 0, lanes), splat(m, wanted[0])
    error, right = zero, splat(m, 1)
    for j in range(units):
        simd.keep_rolled()
        value, target = unit(m, output, j, lanes), splat(m, wanted[j])
        error = error + (value - target) * (value - target)
        right = right * greater(margin(value, target, tolerance), zero)
        wins = greater(value, largest)
        largest, winners_target = where(wins, value, largest), where(wins, target, winners_target)
    return error, right, greater(winners_target, splat(m, 0.5))


@kernel
def answer(machine: Any, program: Program, work: Work, row: int, backward: bool) -> Any:
    """Cue every net with the pattern in `row`, and judge its answer."""
    m, lanes = machine[0], program.lanes
    cues, at, targets = (work.y, program.y, work.x) if backward else (work.x, program.x, work.y)
    for j in range(cues.shape[1]):
        value = pointer(cues)[row * cues.shape[1] + j]
        if lanes == 1:
            m[at + j] = value
        else:
            store(m, at + j * WIDTH, splat(m, value))
    execute(machine, program.backward if backward else program.forward)
    output = program.backward_output if backward else program.forward_output
    return judge(m, output, targets, row, work.test.tolerance, lanes)


@kernel
def add_scores(m: Memory, found: Any, work: Work, first: int, n: int) -> None:
    store(m, ERROR, found[0])
    store(m, RIGHT, found[2] if work.test.classes else found[1])
    for lane in range(n):
        simd.keep_rolled()
        work.totals[first + lane, 0] += m[ERROR + lane]
        work.totals[first + lane, 1] += m[RIGHT + lane]


@kernel
def learn_epoch(machine: Any, program: Program, work: Work, nets: Nets, held: Any) -> None:
    m, lanes, n_patterns, gathered = machine[0], program.lanes, len(work.x), program.to_next_weights
    orders, rows = pointer(nets.orders), shifted(held, WIDTH)
    for position in range(n_patterns):
        for lane in range(WIDTH if lanes > 1 else 1):
            rows[lane] = m[ROW + lane] = orders[held[lane] * n_patterns + position]
        clamp(m, program.x, work.x, rows, lanes)
        clamp(m, program.y, work.y, rows, lanes)
        execute(machine, program.learn)
        if machine[1][0]:
            return
        if len(work.totals):
            found = judge(m, program.forward_output, work.y, rows[0], work.test.tolerance, lanes)
            add_scores(m, found, work, nets.epochs[0], 1)
            machine[1][1] += 1
        if gathered and ((position + 1) % work.batch_size == 0 or position + 1 == n_patterns):
            copy(m, program.weights, program.weights + gathered, gathered)


@kernel
def start_net(m: Memory, clocks: Clocks, net: int, lane: int, lanes: int) -> None:
    simd.integers(m, HELD)[lane], simd.integers(m, STREAMS)[lane] = net, clocks.noise[net]
    fill_lane(m, PHASE, lane, lanes, clocks.phases[net])
    fill_lane(m, GAIN, lane, lanes, 1.0)


@kernel
def note_solved(machine: Any, program: Program, work: Work, stopping: Stopping) -> None:
    """Leave 1 in RIGHT for each net that gets every pattern right."""
    right = load(machine[0], OCCUPIED) * stopping.solvable
    for row in range(len(work.x)):
        if machine[1][0] or total(right) == 0:
            break
        for way in range(1 + stopping.both_directions):
            right = right * answer(machine, program, work, row, way == 1)[1]
    store(machine[0], RIGHT, right)


@cached
def train_queue(
    memory: Any, program: Program, work: Work, nets: Nets, clocks: Clocks, stopping: Stopping
) -> None:
    """A lane whose net is finished takes the next one. If halted, every net leaves its lane."""
    machine = machine_of(memory)
    m, lanes, n_patterns = machine[0], program.lanes, len(work.x)
    held, counters, epochs = simd.integers(m, HELD), pointer(clocks.orders), pointer(nets.epochs)
    started = finished = halted = 0
    while finished < len(work.waiting) and not halted:
        for lane in range(lanes):
            if not m[OCCUPIED + lane]:
                if started == len(work.waiting):
                    continue
                put_net(m, program, work, nets, work.waiting[started], lane)
                start_net(m, clocks, work.waiting[started], lane, lanes)
                started += 1
            net = held[lane]
            if work.shuffle:
                order = shifted(pointer(nets.orders), net * n_patterns)
                counters[net] = reshuffle(order, n_patterns, counters[net])
            if work.rate_decay != 1:
                gain = work.rate_decay ** np.float64(clocks.fallen[net] + epochs[net])
                fill_lane(m, GAIN, lane, lanes, gain)
        learn_epoch(machine, program, work, nets, held)
        note_solved(machine, program, work, stopping)
        halted = machine[1][0]
        for lane in range(lanes):
            net, solved = held[lane], m[RIGHT + lane] != 0
            if not m[OCCUPIED + lane]:
                continue
            if halted or count_epoch(nets, net, solved, stopping) or epochs[net] == clocks.until:
                move_weights(m, program, nets.weights[net], lane, np.bool_(False))
                fill_lane(m, GAIN, lane, lanes, 0.0)
                finished += 1


@cached
def score_nets(memory: Any, program: Program, work: Work, nets: Nets, backward: bool) -> None:
    """Add each waiting net's `Criterion.totals` to `work.totals`."""
    machine = machine_of(memory)
    m = machine[0]
    for first in range(0, len(work.waiting), program.lanes):
        n = min(program.lanes, len(work.waiting) - first)
        store(m, OCCUPIED, splat(m, 0))
        for lane in range(n):
            put_net(m, program, work, nets, work.waiting[first + lane], lane)
        for row in range(len(work.x)):
            if machine[1][0]:
                return
            add_scores(m, answer(machine, program, work, row, backward), work, first, n)

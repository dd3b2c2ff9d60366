"""The compiled forms of `learning.train_epoch`. Each does a slice of work, and can be resumed."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from numba.extending import register_jitable

from ubal import scores, streams
from ubal._support import rounding
from ubal._support.arguments import Array
from ubal.engine import wide
from ubal.engine.caching import cached
from ubal.engine.kernels import execute
from ubal.engine.program import (
    CORRECT,
    ERROR,
    GAIN,
    NARROW,
    OCCUPIED,
    PHASE,
    WEIGHTS,
    WIDTH,
    Program,
)
from ubal.engine.simd import (
    Memory,
    first_lane,
    greater,
    kernel,
    load,
    load_narrow,
    peek,
    pointer,
    routine,
    shifted,
    splat,
    store,
    total,
    where,
)
from ubal.engine.terms import Nets, Stopping
from ubal.scores import Criterion

register_jitable(streams.scramble)
pick, margin, phase = kernel(streams.pick), kernel(scores.margin), kernel(rounding.phase)
NEVER = 2**62


class Data(NamedTuple):
    """The task, and what the loops need of a `Plan`."""

    x: Array
    y: Array
    batch_size: int
    shuffle: bool


@kernel
def reshuffle(orders: Any, n: int, counters: Any, lanes: int) -> None:
    """Fisher–Yates on each lane's column of `orders`, which has n rows."""
    for i in range(n - 1, 0, -1):
        for lane in range(lanes):
            counters[lane] += streams.GOLDEN
            j = np.int64(pick(counters[lane], np.uint64(i + 1)))
            a, b = i * lanes + lane, j * lanes + lane
            orders[a], orders[b] = orders[b], orders[a]


@cached
def reshuffle_one(order: Array, counter: Array) -> None:
    reshuffle(pointer(order), len(order), pointer(counter), 1)


@kernel
def clamp(m: Memory, at: int, patterns: Array, row: int, lanes: int) -> None:
    """Give every lane the same pattern."""
    units, values = patterns.shape[1], pointer(patterns)
    if lanes == 1:
        for j in range(units):
            m[at + j] = values[row * units + j]
    else:
        for j in range(units):
            store(m, at + j * WIDTH, splat(m, values[row * units + j]))


@kernel
def clamp_each_lane(m: Memory, at: int, patterns: Array, orders: Any, start: int) -> None:
    units, values = patterns.shape[1], pointer(patterns)
    if units <= NARROW:  # the longer loop goes inside
        for j in range(units):
            for lane in range(WIDTH):
                m[at + j * WIDTH + lane] = values[orders[start + lane] * units + j]
    else:
        for lane in range(WIDTH):
            pattern, out = shifted(values, orders[start + lane] * units), shifted(m, at + lane)
            for j in range(units):
                out[j * WIDTH] = pattern[j]


@kernel
def fill_lane(m: Memory, vector: int, lane: int, lanes: int, value: float) -> None:
    for j in range(lane, WIDTH, lanes):
        m[vector + j] = value


@kernel
def end_step(machine: Any, program: Program, done: int, data: Data) -> None:
    if program.to_next_weights and (done % data.batch_size == 0 or done == len(data.x)):
        execute(machine, program.flush, 1)
        for j in range(WEIGHTS, WEIGHTS + program.to_next_weights, WIDTH):
            store(machine[0], j, load(machine[0], program.to_next_weights + j))


def _judge(read: Callable[..., Any], read_target: Callable[..., Any]) -> Any:
    @kernel
    def judge(outputs: Memory, targets: Memory, units: int, tolerance: float) -> Any:
        """The squared error; whether each output is right; whether the largest one should be on."""
        largest, winners_target = read(outputs, 0), read_target(targets, 0)
        zero, error, right = splat(largest, 0), splat(largest, 0), splat(largest, 1)
        for j in range(units):
            value, target = read(outputs, j), read_target(targets, j)
            error = error + (value - target) * (value - target)
            right = right * greater(margin(value, target, tolerance), zero)
            wins = greater(value, largest)
            largest, winners_target = (
                where(wins, value, largest),
                where(wins, target, winners_target),
            )
        return error, right, greater(winners_target, splat(zero, 0.5))

    return judge


_each_lane = kernel(lambda m, j: load(m, j * WIDTH))
_all_lanes = kernel(lambda m, j: splat(m, m[j]))
_few_lanes = kernel(lambda m, j: splat(load_narrow(m, 0), m[j]))  # the load gives only the type
judge_nets, judge_patterns = _judge(_each_lane, _all_lanes), _judge(_each_lane, _each_lane)
judge_one = _judge(_few_lanes, _few_lanes)


@cached
def train_one(
    arrays: tuple[Array, Array, Array],
    program: Program,
    data: Data,
    criterion: Criterion,
    order: Array,
    counter: Array,
    gains: Array,
    totals: Array,
    first: int,
    last: int,
) -> int:
    """Present patterns number `first` to `last`, counted across epochs. Return how far it got."""
    m, rows, n_patterns = pointer(arrays[0]), pointer(order), len(data.x)
    machine = m, pointer(arrays[1]), pointer(arrays[2])
    epoch, position = first // n_patterns, first % n_patterns
    while first < last:
        if position == 0 and data.shuffle:
            reshuffle(rows, n_patterns, pointer(counter), 1)
        store(m, GAIN, splat(m, gains[epoch]))
        clamp(m, program.x, data.x, rows[position], 1)
        clamp(m, program.y, data.y, rows[position], 1)
        execute(machine, program.learn, 1)
        if peek(machine[2], 0):
            break
        error, right, won = judge_one(
            shifted(m, program.forward_output),
            shifted(m, program.y),
            data.y.shape[1],
            criterion.tolerance,
        )
        totals[epoch, 0] += first_lane(error)
        totals[epoch, 1] += first_lane(won if criterion.classes else right)
        first, position = first + 1, position + 1
        end_step(machine, program, position, data)
        if position == n_patterns:
            epoch, position = epoch + 1, 0
    execute(machine, program.flush, 1)
    return first


@cached
def assist(memory: Array, mailbox: Array) -> None:
    """Share `train_one`'s large products until dismissed."""
    wide.assist(pointer(memory), pointer(mailbox))


class Queue(NamedTuple):
    """The nets that wait for a lane, and what each one starts with besides its row of `Nets`."""

    waiting: Array
    constants: Array  # one row per setting
    counters: Array
    gains: Array
    rate_decay: float
    until: int  # the epoch at which every net pauses


class Lanes(NamedTuple):
    """Where training stands between two slices."""

    net: Array  # its row in `Nets`, or -1 in an idle lane
    epoch: Array
    streak: Array
    tested_from: Array  # before this epoch, nothing depends on whether the net is solved
    awaited_streak: Array  # NEVER once it has been reached
    last_epoch: Array
    gain: Array
    counters: Array
    orders: Array
    cursor: Array

    @classmethod
    def idle(cls, n: int, n_patterns: int) -> "Lanes":
        net, epoch, streak, *limits = (np.full(n, k, np.int64) for k in (-1, 0, 0, *[NEVER] * 3))
        orders, cursor = np.zeros((n_patterns, n), np.int32), np.zeros(3, np.int64)
        return cls(net, epoch, streak, *limits, np.ones(n), np.zeros(n, np.uint64), orders, cursor)  # type: ignore


POSITION, STARTED, FINISHED = range(3)  # in `Lanes.cursor`


@routine
def put_net(
    m: Memory, program: Program, weights: Array, constants: Array, lane: int, lanes: int
) -> None:
    values, k = pointer(weights), 0
    for block in range(len(program.blocks)):
        start, rows, columns, step = program.blocks[block]
        for i in range(rows):
            for j in range(columns):
                at = start + i * step + j * lanes + lane
                m[at] = m[at + program.to_next_weights] = values[k + j]
            k += columns
    for k in range(len(constants)):
        fill_lane(m, program.constants + k * WIDTH, lane, lanes, constants[k])
    fill_lane(m, OCCUPIED, lane, lanes, 1)


@routine
def take_net(m: Memory, program: Program, weights: Array, lane: int) -> None:
    lanes, values, k = program.lanes, pointer(weights), 0
    for block in range(len(program.blocks)):
        start, rows, columns, step = program.blocks[block]
        for i in range(rows):
            for j in range(columns):
                values[k + j] = m[start + i * step + j * lanes + lane]
            k += columns
    fill_lane(m, OCCUPIED, lane, lanes, 0)
    fill_lane(m, GAIN, lane, lanes, 0)


@kernel
def await_solution(lanes: Lanes, lane: int, stopping: Stopping, solved_before: bool) -> None:
    lanes.awaited_streak[lane] = NEVER if solved_before else stopping.streak
    first_that_counts = stopping.max_epochs - stopping.streak if solved_before else 0
    lanes.tested_from[lane] = first_that_counts if stopping.solvable else NEVER


@routine
def start_net(
    m: Memory,
    program: Program,
    nets: Nets,
    queue: Queue,
    stopping: Stopping,
    lanes: Lanes,
    lane: int,
) -> None:
    net, n_patterns = queue.waiting[lanes.cursor[STARTED]], len(lanes.orders)
    lanes.cursor[STARTED] += 1
    put_net(m, program, nets.weights[net], queue.constants[nets.settings[net]], lane, program.lanes)
    for k in range(n_patterns):
        lanes.orders[k, lane] = nets.orders[net, k]
    lanes.net[lane], lanes.last_epoch[lane] = net, queue.until
    lanes.epoch[lane], lanes.streak[lane] = nets.epochs[net], nets.streaks[net]
    lanes.counters[lane], lanes.gain[lane] = queue.counters[net], queue.gains[net]
    await_solution(lanes, lane, stopping, nets.solved_at[net] > 0)
    seen = (nets.trained_before[net] + nets.epochs[net]) * n_patterns
    fill_lane(m, PHASE, lane, program.lanes, phase(seen))
    fill_lane(m, GAIN, lane, program.lanes, lanes.gain[lane])


@routine
def attend(
    machine: Any, program: Program, nets: Nets, stopping: Stopping, lanes: Lanes, lane: int
) -> None:
    """Deal with a lane whose net has just been solved, or has reached its last epoch."""
    net, just_solved = lanes.net[lane], lanes.streak[lane] == lanes.awaited_streak[lane]
    if just_solved:
        nets.solved_at[net] = lanes.epoch[lane]
        await_solution(lanes, lane, stopping, net >= 0)
    if just_solved and stopping.stop_when_solved or lanes.epoch[lane] == lanes.last_epoch[lane]:
        execute(machine, program.flush, program.lanes)
        take_net(machine[0], program, nets.weights[net], lane)
        for k in range(len(lanes.orders)):
            nets.orders[net, k] = lanes.orders[k, lane]
        nets.epochs[net], nets.streaks[net] = lanes.epoch[lane], lanes.streak[lane]
        lanes.net[lane], lanes.gain[lane] = -1, 0
        lanes.tested_from[lane] = lanes.awaited_streak[lane] = lanes.last_epoch[lane] = NEVER
        lanes.cursor[FINISHED] += 1


@kernel
def answer(
    machine: Any, program: Program, data: Data, row: int, backward: bool, tolerance: float
) -> Any:
    """Cue every lane with one pattern, and judge the responses."""
    m, lanes = machine[0], program.lanes
    cues, targets = (data.y, data.x) if backward else (data.x, data.y)
    output = shifted(m, program.backward_output if backward else program.forward_output)
    units = targets.shape[1]
    wanted = shifted(pointer(targets), row * units)
    clamp(m, program.y if backward else program.x, cues, row, lanes)
    execute(machine, program.backward if backward else program.forward, lanes)
    if lanes > 1:
        return judge_nets(output, wanted, units, tolerance)
    error, right, won = judge_one(output, wanted, units, tolerance)
    return splat(m, first_lane(error)), splat(m, first_lane(right)), splat(m, first_lane(won))


@cached
def train_queue(
    arrays: tuple[Array, Array, Array],
    program: Program,
    data: Data,
    stopping: Stopping,
    nets: Nets,
    queue: Queue,
    lanes: Lanes,
    steps: int,
) -> None:
    """Take up to `steps` steps. A lane whose net is finished takes the next one in the queue."""
    m, orders, cursor = pointer(arrays[0]), pointer(lanes.orders), pointer(lanes.cursor)
    machine = m, pointer(arrays[1]), pointer(arrays[2])
    epochs, streaks, gains = pointer(lanes.epoch), pointer(lanes.streak), pointer(lanes.gain)
    tested_from, awaited = pointer(lanes.tested_from), pointer(lanes.awaited_streak)
    last_epochs, n_lanes, n_patterns = pointer(lanes.last_epoch), program.lanes, len(data.x)
    for _ in range(steps):
        position = cursor[POSITION]
        if peek(machine[2], 0) or cursor[FINISHED] == len(queue.waiting):
            return
        if position == 0:
            for lane in range(n_lanes if cursor[STARTED] - cursor[FINISHED] < n_lanes else 0):
                if lanes.net[lane] < 0 and cursor[STARTED] < len(queue.waiting):
                    start_net(m, program, nets, queue, stopping, lanes, lane)
            if data.shuffle:
                reshuffle(orders, n_patterns, pointer(lanes.counters), n_lanes)
            for lane in range(n_lanes):  # 1 until a pattern fails this epoch's test
                m[CORRECT + lane] = epochs[lane] >= tested_from[lane]
        cursor[POSITION] += 1
        if position < n_patterns:
            if n_lanes == 1:
                clamp(m, program.x, data.x, orders[position], 1)
                clamp(m, program.y, data.y, orders[position], 1)
            else:
                clamp_each_lane(m, program.x, data.x, orders, position * WIDTH)
                clamp_each_lane(m, program.y, data.y, orders, position * WIDTH)
            execute(machine, program.learn, n_lanes)
            end_step(machine, program, position + 1, data)
            continue
        row = position - n_patterns
        for direction in range(1 + stopping.both_directions):
            right = answer(machine, program, data, row, direction == 1, stopping.tolerance)[1]
            store(m, CORRECT, load(m, CORRECT) * right)
        if row + 1 < n_patterns and total(load(m, CORRECT)) > 0:
            continue
        cursor[POSITION], due = 0, False
        for lane in range(n_lanes):  # without branches, so that it is vectorised
            epochs[lane] += 1
            streaks[lane] = (streaks[lane] + 1) * (m[CORRECT + lane] != 0)
            due |= (streaks[lane] == awaited[lane]) | (epochs[lane] == last_epochs[lane])
        for lane in range(n_lanes if queue.rate_decay != 1 else 0):
            gains[lane] *= queue.rate_decay
            fill_lane(m, GAIN, lane, n_lanes, gains[lane])
        for lane in range(n_lanes if due else 0):
            if streaks[lane] == awaited[lane] or epochs[lane] == last_epochs[lane]:
                attend(machine, program, nets, stopping, lanes, lane)


@cached
def score_nets(
    arrays: tuple[Array, Array, Array],
    program: Program,
    data: Data,
    criterion: Criterion,
    backward: bool,
    nets: Nets,
    constants: Array,
    totals: Array,
) -> None:
    """Add each net's `Criterion.totals` to its row of `totals`."""
    m = pointer(arrays[0])
    machine = m, pointer(arrays[1]), pointer(arrays[2])
    for first in range(0, len(totals), program.lanes):
        n = min(program.lanes, len(totals) - first)
        store(m, OCCUPIED, splat(m, 0))
        for lane in range(n):
            net = first + lane
            put_net(
                m, program, nets.weights[net], constants[nets.settings[net]], lane, program.lanes
            )
        sums = pointer(totals[first])
        for row in range(len(data.x)):
            if peek(machine[2], 0):
                return
            error, right, won = answer(machine, program, data, row, backward, criterion.tolerance)
            store(m, ERROR, error)
            store(m, CORRECT, won if criterion.classes else right)
            for lane in range(n):
                sums[2 * lane] += m[ERROR + lane]
                sums[2 * lane + 1] += m[CORRECT + lane]


@cached
def score_patterns(
    arrays: tuple[Array, Array, Array],
    program: Program,
    data: Data,
    criterion: Criterion,
    backward: bool,
    nets: Nets,
    constants: Array,
    totals: Array,
    rows: Array,
) -> None:
    """The same, with a pattern in each lane. `rows` lists the patterns, and WIDTH more."""
    m, order = pointer(arrays[0]), pointer(rows)
    machine = m, pointer(arrays[1]), pointer(arrays[2])
    output = shifted(m, program.backward_output if backward else program.forward_output)
    wanted, targets = (program.x, data.x) if backward else (program.y, data.y)
    for net in range(len(totals)):
        put_net(m, program, nets.weights[net], constants[nets.settings[net]], 0 * net, np.int64(1))
        for first in range(0, len(data.x), WIDTH):
            if peek(machine[2], 0):
                return
            clamp_each_lane(m, program.x, data.x, order, first)
            clamp_each_lane(m, program.y, data.y, order, first)
            execute(machine, program.backward if backward else program.forward, WIDTH)
            error, right, won = judge_patterns(
                output, shifted(m, wanted), targets.shape[1], criterion.tolerance
            )
            store(m, ERROR, error)
            store(m, CORRECT, won if criterion.classes else right)
            for lane in range(min(WIDTH, len(data.x) - first)):
                totals[net, 0] += m[ERROR + lane]
                totals[net, 1] += m[CORRECT + lane]

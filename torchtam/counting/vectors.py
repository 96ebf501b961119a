"""The inner loops of CPU counting, as vector operations that LLVM fits to the processor at hand."""

from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils

from torchtam.compiled import intrinsic
from torchtam.counting.counter import EXACT_COUNTS, KNOT_BITS, LANES

WORD = 64
BLOCK = 16
"""Counts that one instruction adds."""
MOST_ROWS = 8 * 255

_I8, _I32, _I64 = ir.IntType(8), ir.IntType(32), ir.IntType(64)
_LANES = ir.VectorType(_I64, LANES)


def _unpack(context: Any, builder: Any, signature: Any, arguments: Any) -> list[Any]:
    """Arrays as structures, and integers as 64 bits."""
    return [
        context.make_array(kind)(context, builder, value)
        if isinstance(kind, types.Array)
        else context.cast(builder, value, kind, types.int64)
        for kind, value in zip(signature.args, arguments, strict=True)
    ]


def _load(builder: Any, array: Any, offset: Any, vector: Any) -> Any:
    return builder.load(builder.bitcast(builder.gep(array.data, [offset]), vector.as_pointer()), align=1)


def _add_to(builder: Any, array: Any, offset: Any, addend: Any) -> None:
    total = builder.add(_load(builder, array, offset, addend.type), addend)
    builder.store(
        total, builder.bitcast(builder.gep(array.data, [offset]), addend.type.as_pointer()), align=1
    )


def _broadcast(builder: Any, value: Any) -> Any:
    first = builder.insert_element(_LANES(None), value, _I32(0))
    return builder.shuffle_vector(first, first, ir.VectorType(_I32, LANES)(None))


def _variable(builder: Any, value: Any) -> Any:
    slot = cgutils.alloca_once(builder, value.type)
    builder.store(value, slot)
    return slot


def _increase(builder: Any, variable: Any, addend: Any) -> None:
    builder.store(builder.add(builder.load(variable), addend), variable)


def _spread(builder: Any, word: Any) -> Any:
    """One byte for each bit: bit 8 b + j goes to byte b of lane j."""
    shifted = builder.lshr(_broadcast(builder, word), _LANES(list(range(8))))
    return builder.and_(shifted, _LANES(0x0101010101010101))


def _widen(builder: Any, spread: Any) -> Any:
    """Bytes as `_spread` lays them out, as 32-bit counts in the order of the bits."""
    narrow, wide = builder.bitcast(spread, ir.VectorType(_I8, WORD)), ir.VectorType(_I32, WORD)
    in_order = builder.shuffle_vector(narrow, narrow, wide([8 * (b % 8) + b // 8 for b in range(WORD)]))
    return builder.zext(in_order, wide)


def _carry_save(builder: Any, digit: Any, a: Any, b: Any) -> Any:
    """Add two words to a binary digit of 64 counters. Returns the carries."""
    old = builder.load(digit)
    odd = builder.xor(a, b)
    builder.store(builder.xor(old, odd), digit)
    return builder.or_(builder.and_(a, b), builder.and_(old, odd))


@intrinsic
def count_bits(_: Any, counts: Any, bits: Any, word: Any, rows: Any) -> Any:
    """Add bit b of `bits[row, word]` to `counts[WORD * word + b]`, for at most MOST_ROWS rows.

    This is a popcount down the columns, after Harley and Seal: full adders reduce eight rows to one word
    of carries, and only that is spread over 64 one-byte counters.
    """

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        counts, bits, word, rows = _unpack(context, builder, signature, arguments)
        n_words, column = builder.extract_value(bits.shape, 1), builder.gep(bits.data, [word])
        offset, in_eights = builder.mul(word, _I64(WORD)), builder.and_(rows.nitems, _I64(-8))

        def load(index: Any) -> Any:
            row = builder.zext(builder.load(builder.gep(rows.data, [index])), _I64)
            return builder.load(builder.gep(column, [builder.mul(row, n_words)]))

        ones = _variable(builder, _LANES(None))
        with builder.if_then(builder.icmp_signed(">", in_eights, _I64(0))):
            eights, digits = _variable(builder, _LANES(None)), [_variable(builder, _I64(0)) for _ in range(3)]
            with cgutils.for_range_slice(builder, _I64(0), in_eights, _I64(8)) as (first, _):

                def carries(level: int, start: int) -> Any:
                    if level < 0:
                        return load(builder.add(first, _I64(start)))
                    halves = carries(level - 1, start), carries(level - 1, start + (1 << level))
                    return _carry_save(builder, digits[level], *halves)

                _increase(builder, eights, _spread(builder, carries(2, 0)))
            fits_a_byte = builder.icmp_signed("<", rows.nitems, _I64(256))
            with builder.if_else(fits_a_byte) as (few, many):
                with few:
                    builder.store(builder.shl(builder.load(eights), _LANES(3)), ones)
                with many:
                    high = _widen(builder, builder.load(eights))
                    _add_to(builder, counts, offset, builder.shl(high, high.type(3)))
            for level, digit in enumerate(digits):
                _increase(builder, ones, builder.shl(_spread(builder, builder.load(digit)), _LANES(level)))
        with cgutils.for_range(builder, rows.nitems, in_eights) as loop:
            _increase(builder, ones, _spread(builder, load(loop.index)))
        _add_to(builder, counts, offset, _widen(builder, builder.load(ones)))

    return types.void(counts, bits, word, rows), generate


@intrinsic
def add_counts(_: Any, total: Any, counts: Any) -> Any:
    """`total += counts[:len(total)]`, for a multiple of BLOCK. A plain loop spends longer getting ready."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        total, counts = _unpack(context, builder, signature, arguments)
        with cgutils.for_range_slice(builder, _I64(0), total.nitems, _I64(BLOCK)) as (start, _):
            _add_to(builder, total, start, _load(builder, counts, start, ir.VectorType(_I32, BLOCK)))

    return types.void(total, counts), generate


def _term(builder: Any, table: Any, lane: Any, count: Any, has_knots: bool) -> Any:
    """A count's row of `table`, from `lane` on, interpolated between knots as `Lookups` prescribes."""

    def look_up(row: Any) -> Any:
        start = builder.mul(row, builder.extract_value(table.shape, 1))
        return _load(builder, table, builder.add(start, lane), _LANES)

    if not has_knots:
        return look_up(count)
    term = _variable(builder, _LANES(None))
    is_exact = builder.icmp_signed("<", count, _I64(EXACT_COUNTS))
    with builder.if_else(is_exact, likely=True) as (exact, between_knots):
        with exact:
            builder.store(look_up(count), term)
        with between_knots:
            beyond = builder.sub(count, _I64(EXACT_COUNTS))
            knot = builder.add(builder.lshr(beyond, _I64(KNOT_BITS)), _I64(EXACT_COUNTS))
            remainder = _broadcast(builder, builder.and_(beyond, _I64((1 << KNOT_BITS) - 1)))
            low, high = look_up(knot), look_up(builder.add(knot, _I64(1)))
            rise = builder.mul(builder.sub(high, low), remainder)
            builder.store(builder.add(low, builder.ashr(rise, _LANES(KNOT_BITS))), term)
    return builder.load(term)


@intrinsic
def add_terms(_: Any, sums: Any, table: Any, totals: Any, parts: Any) -> Any:
    """Add the terms of the counts in `parts` [cells, any], and of what they leave of `totals` [cells]."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        sums, table, totals, parts = _unpack(context, builder, signature, arguments)

        def read(array: Any, row: Any, column: Any) -> Any:
            offset = builder.mul(row, builder.extract_value(array.strides, 0))
            start = cgutils.pointer_add(builder, array.data, offset)
            return builder.zext(builder.load(builder.gep(start, [column])), _I64)

        def add_all(*, has_knots: bool) -> None:
            with cgutils.for_range_slice(builder, _I64(0), sums.nitems, _I64(LANES)) as (lane, _):
                of_parts, of_rests = (_variable(builder, _LANES(None)) for _ in range(2))
                with cgutils.for_range(builder, totals.nitems) as cell:
                    rest = _variable(builder, read(totals, cell.index, _I64(0)))
                    with cgutils.for_range(builder, builder.extract_value(parts.shape, 1)) as part:
                        count = read(parts, cell.index, part.index)
                        _increase(builder, rest, builder.neg(count))
                        _increase(builder, of_parts, _term(builder, table, lane, count, has_knots))
                    _increase(builder, of_rests, _term(builder, table, lane, builder.load(rest), has_knots))
                _add_to(builder, sums, lane, builder.add(builder.load(of_parts), builder.load(of_rests)))

        is_long = builder.icmp_signed(">", builder.extract_value(table.shape, 0), _I64(EXACT_COUNTS))
        with builder.if_else(is_long) as (long, short):
            with long:
                add_all(has_knots=True)
            with short:
                add_all(has_knots=False)

    return types.void(sums, table, totals, parts), generate

"""Where the AAPCS64 convention puts each argument, as a word of machine.h's Registers."""

from collections.abc import Sequence

INTEGER_WORDS = range(8)
FLOAT_WORDS = range(8, 16)
FIRST_STACK_WORD = 20
LARGEST_IN_REGISTERS = 16


def is_indirect(size: int) -> bool:
    """Whether the caller copies an argument of this size, and passes a pointer to the copy."""
    return size > LARGEST_IN_REGISTERS


def place(arguments: Sequence[tuple[int, bool]], _result_size: int) -> tuple[list[int], int]:
    """The first word of each argument, and how many words are on the stack.

    An argument is given as its size and whether it is a floating-point number. No struct holds one. The address for a
    large result has a register of its own.
    """
    integers, floats = list(INTEGER_WORDS), list(FLOAT_WORDS)
    words = []
    stack_words = 0
    for size, is_float in arguments:
        count = 1 if is_indirect(size) else (size + 7) // 8
        registers = floats if is_float else integers
        if count <= len(registers):
            words.append(registers[0])
        else:
            words.append(FIRST_STACK_WORD + stack_words)
            stack_words += count
        # A struct that does not fit uses up the last register all the same.
        del registers[:count]
    return words, stack_words

"""Where the System V x86-64 convention puts each argument, as a word of machine.h's Registers."""

from collections.abc import Sequence

INTEGER_WORDS = range(6)
FLOAT_WORDS = range(6, 14)
FIRST_STACK_WORD = 16
LARGEST_IN_REGISTERS = 16


def is_indirect(_size: int) -> bool:
    """Whether the caller copies an argument of this size, and passes a pointer to the copy."""
    return False


def place(arguments: Sequence[tuple[int, bool]], result_size: int) -> tuple[list[int], int]:
    """The first word of each argument, and how many words are on the stack.

    An argument is given as its size and whether it is a floating-point number. No struct holds one.
    """
    integers, floats = list(INTEGER_WORDS), list(FLOAT_WORDS)
    if result_size > LARGEST_IN_REGISTERS:
        del integers[0]  # It holds the address for the result.
    words = []
    stack_words = 0
    for size, is_float in arguments:
        count = (size + 7) // 8
        registers = floats if is_float else integers
        if size <= LARGEST_IN_REGISTERS and count <= len(registers):
            words.append(registers[0])
            del registers[:count]
        else:
            words.append(FIRST_STACK_WORD + stack_words)
            stack_words += count
    return words, stack_words

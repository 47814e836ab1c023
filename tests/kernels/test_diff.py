import random

import pytest
from hypothesis import given
from hypothesis import strategies as st

from workbench.kernels import diff
from workbench.kernels.diff import aligned

LINES = st.lists(
    st.sampled_from(["}", "", "a[0] = 1;", "a[1] = 1;", "b = c;", "f();"]), max_size=30
)


def changed_lines(before, after):
    rows = aligned(before, after)
    return [row.right for row in rows if row.changed and row.right is not None]


def text(lines):
    return "".join(f"{line}\n" for line in lines)


def longest_common(a, b):
    row = [0] * (len(b) + 1)
    for line in a:
        above, row = row, [0]
        for j, other in enumerate(b):
            row.append(above[j] + 1 if line == other else max(above[j + 1], row[j]))
    return row[-1]


def check(rows, a, b):
    assert [row.left for row in rows if row.left is not None] == list(range(len(a)))
    assert [row.right for row in rows if row.right is not None] == list(range(len(b)))
    assert all(a[row.left] == b[row.right] for row in rows if not row.changed)


@given(LINES, LINES)
def test_rows_hold_both_texts_and_mark_as_few_lines_as_can_be(a, b):
    check(aligned(text(a), text(b)), a, b)
    assert len(changed_lines(text(a), text(b))) == len(b) - longest_common(a, b)


@given(LINES, LINES)
def test_texts_too_large_for_one_table_are_still_aligned_soundly(a, b):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(diff, "_MAX_BITS", 16)
        check(aligned.__wrapped__(text(a), text(b)), a, b)


def test_changed_lines_are_those_of_the_second_text():
    assert changed_lines("a\nb\nc\nd", "new\na\nB\nd\n") == [0, 2]
    assert changed_lines("a\nb", "a") == []
    assert changed_lines("", "a\fb") == [0]


def test_a_changed_line_faces_the_one_that_differs_only_in_numbers():
    left = ["{", "float a[4];", "b[0] = a[2];", "}"]
    right = ["{", "__syncthreads();", "float a[16];", "  b[0] = a[8];", "}"]
    assert aligned(text(left), text(right)) == (
        (0, 0, False),
        (None, 1, True),
        (1, 2, True),
        (2, 3, True),
        (3, 4, False),
    )


def test_an_instruction_that_only_moved_has_not_changed():
    def sass(*instructions):
        return text(f"        /*{16 * i:04x}*/  {one} ;" for i, one in enumerate(instructions))

    assert changed_lines(sass("LDC R1", "EXIT"), sass("NOP", "LDC R1", "EXIT")) == [0]


@pytest.mark.parametrize("length", [20_000, 60_000])
def test_a_few_edits_are_found_among_thousands_of_repeated_lines(length):
    before = [f"c[{i % 49}] = c[{i % 49}] + a[{i % 7}] * b[{i % 13}];" for i in range(length)]
    after, dice = before.copy(), random.Random(0)
    for _ in range(40):
        del after[dice.randrange(len(after))]
        after.insert(dice.randrange(len(after)), "__syncthreads();")
    inserted = [i for i, line in enumerate(after) if line == "__syncthreads();"]
    assert changed_lines(text(before), text(after)) == inserted

import pytest

import workbench as wb
from workbench import course

CHECKS = (lambda n: n % 2 == 0, "It must be even."), (lambda n: n > 10, "It must be over 10.")


@pytest.mark.parametrize(
    ("answer", "passed", "said"),
    [
        (None, None, "No answer yet"),
        (3, False, "✗ It must be even."),
        (4, False, "✗ It must be over 10."),
        ([], False, "It must be even. (TypeError"),
        (12, True, "✓ Correct."),
    ],
)
def test_an_answer_gets_the_hint_of_the_first_check_that_fails(answer, passed, said):
    feedback = course.grade(answer, *CHECKS)
    assert feedback.passed is passed
    assert bool(feedback) is (passed is True)
    assert said in repr(feedback)


def test_the_workbenchs_own_errors_are_passed_on_as_they_are():
    feedback = course.grade("8x8", (lambda shape: wb.ops.dense(shape, "4x9"), "Not a dense op."))
    assert feedback.text.startswith("Not a dense op. weight")


@pytest.mark.parametrize(
    ("found", "unit", "written"),
    [
        (844800, "", "844,800"),
        (47.123, "%", "47.1%"),
        (2345.6, "µs", "2,346 µs"),
        (True, "", "True"),
    ],
)
def test_a_prediction_stands_beside_the_answer(found, unit, written):
    assert course.reveal(found, found, unit).text.count(written) == 2
    assert "no prediction" in course.reveal(None, found, unit).text


def test_a_readers_text_stays_text():
    assert "<b>" not in course.reveal("<b>", 1)._repr_html_()

"""The pictures of a wrong result say what is true."""

import re

import numpy as np
import pytest

from lpfuzz.corpus.cases.outcomes import Execution, Outcome
from lpfuzz.corpus.cases.reproducer import Blame, ElementIndex, Recipe, Reproducer, Result
from lpfuzz.corpus.cases.witness import Witness
from lpfuzz.corpus.database.campaign_records import Sample
from lpfuzz.generators.configuration.configuration import Configuration
from lpfuzz.generators.configuration.targets import TARGETS
from lpfuzz.generators.formats import ALL_FORMATS, BOOL, F8E4M3FNUZ, F16, F32, I8, I32
from lpfuzz.generators.graph.nodes import Node, TensorType, Value
from lpfuzz.generators.graph.ops import NEGF
from lpfuzz.generators.graph.program import Program
from lpfuzz.generators.printers.torch_module import print_module
from lpfuzz.oracles.expectation import Expectation
from lpfuzz.reports.dashboard.bits import bit_rows
from lpfuzz.reports.dashboard.charts import BOTTOM, LEFT, RIGHT, TOP, findings_chart, throughput_chart
from lpfuzz.reports.dashboard.element_map import element_map
from lpfuzz.reports.dashboard.error_plot import error_plot
from lpfuzz.reports.dashboard.highlighting import listings_of
from lpfuzz.reports.dashboard.no_rounding import no_rounding
from lpfuzz.reports.dashboard.number_line import number_line


def witness(element, actual, reference, ranges):
    return Witness((), element.cast(actual), element.cast(reference), ranges, bool(np.isnan(reference)), 1, 1)


def negation(inputs, wrong, **details):
    """A case in which negf gives 0 at the `wrong` elements."""
    x, y = (Value(each, TensorType(inputs.shape, F16)) for each in range(2))
    program, reference = Program((x,), (Node(NEGF, (x,), y),), (y,)), -inputs
    ordinals = F16.ordinals(reference)[None]
    result = Result(reference, Expectation(F16, ordinals, ordinals, np.isnan(inputs)), np.where(wrong, 0, reference))
    given = (program, "", ".mlir", (inputs,), Outcome.MISMATCH, "", Execution.HARDWARE, Recipe("", (), (), 1, 1))
    place = ElementIndex(0, tuple(np.argwhere(wrong)[0]))
    return Reproducer(Configuration(TARGETS["llvm-cpu"]), *given, (result,), place, **details)


def test_bits_are_split_into_fields_and_compared():
    reference, actual = bit_rows(witness(F8E4M3FNUZ, -1.25, 1.0, [(1.0, 1.0)]))
    assert ["".join(str(bit) for bit, _ in each) for each in actual.fields.values()] == ["1", "1000", "010"]
    assert [differs for each in reference.fields.values() for _, differs in each] == [1, 0, 0, 0, 0, 0, 1, 0]


def test_the_number_line_shows_neighbours_and_counts_what_it_leaves_out():
    line = number_line(witness(F8E4M3FNUZ, 4.0, 1.0, [(1.0, 1.125)]))
    texts = [each.text or each.skipped for each in line.stops]
    assert texts == ["0.875", "0.9375", "1.0", "1.125", "1.25", "1.375", 10, "3.5", "3.75", "4.0", "4.5", "5.0"]
    assert [each.text for each in line.stops if each.is_allowed] == ["1.0", "1.125"]
    assert ([each.text for each in line.stops if each.is_actual], line.steps, line.nan) == (["4.0"], 15, None)


def test_nan_and_the_two_zeros_have_places_of_their_own():
    lost = number_line(witness(F32, np.inf, np.nan, []))
    assert lost.nan.is_allowed and lost.nan.is_reference and lost.steps is None
    assert (lost.stops[-1].text, lost.stops[-1].is_actual) == ("inf", True)
    signed = {each.text: each for each in number_line(witness(F16, 0.0, -0.0, [(-0.0, -0.0)])).stops}
    assert signed["-0.0"].is_allowed and signed["0.0"].is_actual and not signed["0.0"].is_allowed


@pytest.mark.parametrize("element", [*ALL_FORMATS, BOOL, I8, I32], ids=str)
def test_every_type_can_be_drawn_at_its_greatest_value(element):
    actual = getattr(element, "largest", getattr(element, "most", 0))
    wrong = witness(element, actual, 1.0, [(1.0, 1.0)])
    stops = number_line(wrong).stops
    assert sum(each.is_actual for each in stops) == sum(each.is_allowed for each in stops) == 1
    assert "nan" not in [each.text for each in stops]
    assert sum(map(len, bit_rows(wrong)[0].fields.values())) == element.width


def test_the_map_keeps_a_wrong_column_and_loses_no_element_when_it_shrinks():
    wrong = np.zeros((2, 5), bool)
    wrong[:, 4] = True
    small = element_map(negation(F16.cast(np.ones(wrong.shape)), wrong))
    assert (small.wrong, small.wrong_path) == (2, "M4 0H5v1H4zM4 1H5v1H4z")
    wrong = np.zeros((256, 256), bool)
    wrong[255, 255] = True
    large = element_map(negation(F16.cast(np.ones(wrong.shape)), wrong))
    assert (large.block, large.wrong_path) == ((4, 2), "M127 63H128v1H127z")


def test_the_plot_puts_wrong_inputs_above_the_right_ones():
    inputs = F16.cast([-2, -1, 1, 2, np.nan])
    case = negation(inputs, inputs == 2)
    plot = error_plot(case, ["negf"])
    right, (wrong,) = (np.array(re.findall(r"M(\d+) (\d+)", e), int) for e in (plot.allowed_path, plot.wrong_path))
    assert len(right) == 4 and len(set(right[:, 1])) == 1 and wrong[1] < right[0, 1]
    assert right[2, 0] < wrong[0] < right[3, 0]
    assert error_plot(case, ["addf"]) is error_plot(case, ["negf", "negf"]) is None


def test_the_blamed_line_of_a_torch_script_is_marked():
    arguments = F16.cast([1, 2]), np.array([True, False])
    script = print_module([negation(*arguments).program]).text
    _, listing = listings_of(negation(*arguments, python=script, blame=Blame("negf", (), True)))
    assert [script.splitlines()[each - 1].strip() for each in listing.blamed] == ["v0 = -x0"]


@pytest.mark.parametrize("seconds", [0, 0.4, 600, 30 * 86400])
def test_charts_stay_in_their_frame(seconds):
    samples = [Sample(seconds * each / 100, round(seconds) * each, each * bool(seconds)) for each in range(101)]
    for chart in (findings_chart(samples), throughput_chart(samples)):
        points = np.array(re.findall(r"(-?\d+) (-?\d+)", chart.line), int)
        assert (points >= (LEFT, TOP)).all() and (points <= (RIGHT, BOTTOM)).all()
        assert 1 <= len(chart.x_ticks) <= 6 and 2 <= len(chart.y_ticks) <= 6


@pytest.mark.parametrize(
    ("element", "actual", "reference", "ranges", "said"),
    [
        (F16, np.nan, 1, [(1, 1)], "is NaN"),
        (F16, 1, np.nan, [], "must be NaN"),
        (F16, 65504, np.inf, [(np.inf, np.inf)], "must be infinite"),
        (F16, np.inf, 65504, [(65504, 65504)], "no rounding that the contract allows overflows"),
        (F16, 0.0, -0.0, [(-0.0, -0.0)], "wrong sign"),
        (F16, 2052, 2048, [(2048, 2050)], "is 1 ulp of f16 outside"),
        (I8, 3, 4, [(4, 4)], "is an integer"),
    ],
)
def test_each_kind_of_wrong_value_gets_its_own_reason(element, actual, reference, ranges, said):
    case = negation(F16.cast([1]), np.array([True]))
    assert said in no_rounding(case, witness(element, actual, reference, ranges)).reason

import json

import highspy
import pytest

import ddcopt
from ddcopt.simulation import Energy
from tests.support.cases import on_one_pool
from tests.support.enumeration import deadlines, optimum, small_instance

# The top of the file and one line of it, as each solver writes them.
LAYOUTS = {
    "cbc": ("Optimal - objective value 5.00000000", "      7 {name}     {value}       0"),
    "cbc csv": ("name,solution", "{name},{value}"),
    "scip": ("solution status: optimal solution found\nobjective value:  5", "{name}    {value} \t(obj:0)"),
    "glpk": ("Status:     INTEGER OPTIMAL", "     2 {name}       *       {value}       0       1 "),
    "glpk, long names": ("Status:     INTEGER OPTIMAL", "     2 {name}\n          *    {value}    0    1 "),
    "gurobi": ("# Objective value = 5", "{name} {value:.16e}"),
    "gurobi json": ('{ "Vars": [', '{{ "VarName": "{name}", "X": {value}}},'),
    "indented json": ("[", '{{\n "VarName": "{name}",\n "X": {value}\n}},'),
    "cplex": ("<CPLEXSolution>", '  <variable name="{name}" index="3" value="{value}"/>'),
    "xpress slx": ("NAME milp_flow", "  C {name}       {value}"),
    "xpress asc": ("", '    19,"{name}     ","C","SB",{value},0,0,1,0'),
    "spreadsheet": ("\ufeffvariable;value\r\n;\r", "{name};{value},0\r"),
}
VALUES = {"uses(j0,cpu)": 1, "uses(j1,cpu)": 1, "start(j0)": 3, "start(j1)": 0}


@pytest.fixture
def read(tmp_path):
    """Import a text as a solution of two jobs that take turns on one core."""
    instance = on_one_pool(1, (2, 1), (3, 1))
    ddcopt.export(instance, tmp_path / "model.lp", method="milp-flow")

    def read_text(text):
        (tmp_path / "solution").write_text(text, encoding="utf-8")
        return ddcopt.import_solution(instance, tmp_path / "model.lp", tmp_path / "solution")

    return read_text


def listed(**changes):
    return "\n".join(f"{name} {value}" for name, value in (VALUES | changes).items())


def solved_by_highs(model, solution, style=0):
    highs = highspy.Highs()
    highs.setOptionValue("output_flag", False)
    highs.setOptionValue("mip_rel_gap", 0.0)
    highs.readModel(str(model))
    highs.run()
    highs.writeSolution(str(solution), style)
    return solution


@pytest.mark.parametrize("method", ["milp-time", "milp-flow"])
@pytest.mark.parametrize(
    ("seed", "objective", "suffix", "style"),
    [(5, "makespan", ".mps", 0), (2, "makespan", ".lp", 1), (1, "flow", ".lp", 3), (3, "energy", ".mps", 4)],
)
@pytest.mark.filterwarnings("ignore:the model is exact")
def test_a_solved_export_comes_back_with_the_optimum(tmp_path, method, seed, objective, suffix, style):
    instance, model = small_instance(seed, stretch=1 + seed % 2), tmp_path / f"model{suffix}"
    deadline = None if objective == "makespan" else deadlines(instance)[2]
    ddcopt.export(instance, model, method=method, objective=objective, finish_by=deadline)
    result = ddcopt.import_solution(instance, model, solved_by_highs(model, tmp_path / "sol", style))
    assert (result.value,) == optimum(instance, (objective,), deadline)
    assert (result.status, result.value_bound, result.finish_by) == ("feasible", None, deadline)
    assert ddcopt.check(instance, result) == [] and len(result.notes) == 1


def test_the_parameters_of_the_energy_come_back(tmp_path):
    instance, energy = small_instance(3), Energy(pj_per_bit=1.5)
    ddcopt.export(instance, tmp_path / "m.lp", objective="energy", energy=energy)
    result = ddcopt.import_solution(
        instance, tmp_path / "m.lp", solved_by_highs(tmp_path / "m.lp", tmp_path / "s")
    )
    assert result.options["energy"]["pj_per_bit"] == 1.5 and ddcopt.check(instance, result) == []


def test_every_solvers_layout_gives_the_same_schedule(read):
    for solver, (top, line) in LAYOUTS.items():
        lines = [line.format(name=name, value=value) for name, value in VALUES.items()]
        assert [row.start for row in read("\n".join([top, *lines])).schedule] == [3, 0], solver
    assert read(json.dumps(VALUES)).makespan == 5
    assert (
        read(listed(**{"start(j0)": 2.9999999, "uses(j0,cpu)": 0.9999999, "start(j1)": -1e-9})).makespan == 5
    )


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "names no variable"),
        ("Infeasible - objective value 4\n" + listed(), "line 1: the solver found no solution"),
        ("Model status\nInfeasible\n", "line 2: the solver found no solution"),
        (listed(**{"uses(j0,cpu)": 0.5}), r"line 1: uses\(j0,cpu\) must be 0 or 1"),
        (listed(**{"uses(j0,cpu)": 0}), "job j0 exactly one"),
        (listed(**{"uses(j2,cpu)": 1}), "line 5: the model has no variable"),
        (listed(**{"start(j0,cpu)": 1}), "the model has no variable"),
        (listed(**{"start(j0)": 2}), "not valid: pool"),
        (listed(**{"start(j0)": 99}), "outside the model's horizon"),
        (listed(**{"start(j0)": "nan"}), "line 3: .* must be followed by its value"),
        (listed(**{"start(j0)": "1,234"}), "ambiguous"),
        (listed() + "\nstart(j0) 4", "another value in line 3"),
    ],
)
def test_a_wrong_solution_is_refused_with_its_cause(read, text, message):
    with pytest.raises(ddcopt.InputError, match=message):
        read(text)


@pytest.mark.filterwarnings("ignore:the model is exact")
def test_starts_with_too_few_digits_are_computed_again(tmp_path):
    far = 1_700_000_061
    instance = on_one_pool(1, (2, 1, far), (3, 1, far), (1, 1))
    ddcopt.export(instance, tmp_path / "m.lp", method="milp-flow")
    coarse = {"start(j0)": "1.7000001e+09", "start(j1)": "1.7000001e+09", "uses(j2,cpu)": 1}
    (tmp_path / "s").write_text(listed(**coarse))
    result = ddcopt.import_solution(instance, tmp_path / "m.lp", tmp_path / "s")
    assert result.makespan == far + 5 and "computed again" in result.notes[0]


@pytest.mark.filterwarnings("ignore:the model is exact")
def test_a_late_clock_costs_no_digits(tmp_path):
    far = 1_700_000_061
    instance = on_one_pool(1, (2, 1, far), (3, 1, far))
    ddcopt.export(instance, tmp_path / "m.lp", method="milp-flow")
    (tmp_path / "s").write_text(listed(**{"start(j0)": 1.7e9, "start(j1)": 1.7e9, "shifted_start(j0)": 3}))
    result = ddcopt.import_solution(instance, tmp_path / "m.lp", tmp_path / "s")
    assert [row.start - far for row in result.schedule] == [3, 0] and len(result.notes) == 1


def test_the_command_saves_a_result_and_refuses_the_wrong_model(cli, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    on_one_pool(1, (2, 1), (3, 1)).write("in.json")
    cli("export", "in.json", "--out", "model.mps")
    solved_by_highs("model.mps", "model.sol")
    assert cli("import", "solution", "in.json", "model.mps", "model.sol", "--out", "result.json").code == 0
    assert cli("confirm", "in.json", "result.json").code == 0
    text = (tmp_path / "model.mps").read_text()
    for instance, old, new, message in [
        ("cxl-small", "", "", "another instance"),
        ("in.json", "* ddcopt", "*", "lacks the comments"),
        ("in.json", 'objective: "', 'objective: "0', "damaged"),
        ("in.json", "model/2", "model/3", "newer"),
    ]:
        (tmp_path / "other.mps").write_text(text.replace(old, new))
        outcome = cli("import", "solution", instance, "other.mps", "model.sol")
        assert outcome.code == 2 and message in outcome.err

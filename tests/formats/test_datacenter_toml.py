from collections import Counter
from decimal import Decimal
from itertools import combinations

import pytest

import ddcopt
from ddcopt import InputError, load_datacenter
from tests.support.cases import two_jobs

SENTENCE = """
latency = 400

[rack]
count = 4
latency = "200 ns"
bandwidth = "100 GB/s"

[rack.host]
count = 8
cores = 64
memory = "256 GB"

[rack.memory]
capacity = "2 TB"
"""


@pytest.fixture
def read(tmp_path):
    def run(text, encoding="utf-8"):
        (tmp_path / "site.toml").write_bytes(text.encode(encoding))
        return load_datacenter(tmp_path / "site.toml")

    return run


def test_counts_expand_to_the_full_tree(read):
    site = read(SENTENCE)
    assert [(s.name, s.parent, s.level, s.latency, s.bandwidth) for s in site.switches] == [
        ("core", None, None, 400, None),
        *((f"rack{n}", "core", "rack", 200, 800) for n in range(4)),
    ]
    assert [(p.name, p.parent, p.kind, p.capacity, p.local_memory) for p in site.pools[27:]] == [
        *((f"rack3-host{n}", "rack3", "cpu", 64, 256) for n in range(8)),
        ("rack3-memory0", "rack3", "memory", 2048, 0),
    ]


def test_a_file_saved_on_windows_gives_the_same(read):
    assert read(SENTENCE.replace("\n", "\r\n"), "utf-8-sig") == read(SENTENCE)


def test_servers_with_their_own_gpus_and_hosts_of_two_types(read):
    site = read("""
        joined = false
        remote_shares = [0]
        [server]
        count = 2
        [[server.host]]
        cores = 8
        [[server.host]]
        cores = 16
        speed = 1.1
        [server.gpu]
        capacity = 4
        labels = "T4"
        within = "server"
        [seats]
        kind = "licence"
        capacity = 3
    """)
    pools = {pool.name: pool for pool in site.pools}
    assert [switch.parent for switch in site.switches] == [None, None] and site.remote_shares == (0,)
    assert (pools["server1-host0"].capacity, pools["server1-host1"].speed) == (8, Decimal("1.1"))
    assert (pools["server1-gpu0"].within, pools["server1-gpu0"].labels) == ("server1", ("T4",))
    assert pools["seats0"].parent is None


def test_devices_are_spread_evenly_round_the_hosts_of_their_rack(read, tmp_path):
    site = read(SENTENCE + "count = 4\nreach = 4")
    assert [pool.within for pool in site.pools[-4:]] == [
        tuple(f"rack3-host{host}" for host in hosts) for hosts in ("0123", "2345", "4567", "6701")
    ]
    fewer = load_datacenter(f"{tmp_path / 'site.toml'}:rack.memory.reach=2")
    assert fewer.pools[-1].within == ("rack3-host6", "rack3-host7")


def test_in_an_octopus_every_two_hosts_share_one_device(read):
    site = read(SENTENCE.replace("count = 8", "count = 13") + "count = 13\nreach = [0, 1, 3, 9]")
    shared = Counter(pair for pool in site.pools for pair in combinations(sorted(pool.within_names), 2))
    assert list(shared.values()) == [1] * (4 * 13 * 12 // 2)


def test_devices_on_several_shelves_share_the_ring_of_their_within(read):
    shelves = '[rack.shelf]\ncount = 2\n[rack.shelf.memory]\nwithin = "rack"\nreach = 1'
    site = read(SENTENCE.replace("[rack.memory]", shelves))
    assert [pool.within for pool in site.pools[-2:]] == [("rack3-host0",), ("rack3-host4",)]


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("cores", "coers", r"\[rack.host\]: unknown key 'coers'; did you mean 'cores'"),
        ("count = 4", "count = 2.5", r"\[rack\]: count: must be a whole number"),
        ("count = 4", "count = 4\ncores = 1", "move cores to a pool of its own"),
        ("cores = 64", "cores = 64\ngpus = 8", r'own GPUs.*\[rack.host.gpu\].*within = "host"'),
        ("[rack.memory]", "[rack.host.gpu]", r'own GPUs.*\[rack.host.gpu\].*within = "host"'),
        ("count = 4", "count = 0", "describes no pool"),
        ("count = 4", "count = 1_000_000_000", "9,000,000,000 pools, past the limit"),
        ("cores = 64", "cores = -1", r"\[rack.host\]: capacity: must be a finite number"),
        ('"2 TB"', "2 TB", "line 15.*need quotes"),
        ('"2 TB"', '"2 ns"', "unknown unit 'ns'"),
        ('"2 TB"', '"2,048 GB"', "ambiguous"),
        ('"2 TB"', '1\nwithin = "pod"', "within must name a table around this one"),
        ('"2 TB"', "1\nreach = 9", r"\[rack.memory\]: reach needs 9 hosts, and rack0 has 8"),
        ('"2 TB"', "1\nreach = 0", "reach: must be a number of hosts"),
        ('"2 TB"', '1\nreach = ["host0"]', "or a list of hosts' numbers"),
        ("[rack.memory]", "[memory]\ncount = 32_000\nreach = 32", "more than 1,000,000 cables"),
        ("cores = 64", "cores = 64\nreach = 2", "reach belongs on a pool that is not a host"),
        ("rack.memory", "rack.pool", "a pool needs a kind"),
        ("latency = 400", "latency = 400\njoined = false", "joined = false leaves none"),
        ("latency = 400", 'format = "ddcopt-datacenter/2"', "upgrade"),
        ("rack.memory", "rack." * 40 + "memory", "more than 32 switches deep"),
        ("rack.memory", "rack." * 5000 + "memory", "more than 32 deep"),
    ],
    ids=lambda text: text[:20],
)
def test_a_fault_is_named_by_table_and_key(read, old, new, message):
    with pytest.raises(InputError, match=r"site\.toml: .*" + message):
        read(SENTENCE.replace(old, new))


def test_a_data_centre_can_be_a_preset_or_that_of_an_instance(tmp_path):
    two_jobs().write(tmp_path / "two.json")
    assert load_datacenter(tmp_path / "two.json") == load_datacenter(two_jobs()) == two_jobs().datacenter
    assert load_datacenter("cxl-small") == ddcopt.load("cxl-small").datacenter
    assert load_datacenter("CXL:racks=1,hosts=2") == ddcopt.generators.datacenter("cxl", racks=1, hosts=2)


@pytest.mark.parametrize(
    ("source", "message"),
    [("clx", "did you mean 'cxl'"), ("cxl:racks", "written as in"), ("cxl:raks=1", "racks"), (7, "not 7")],
)
def test_a_wrong_preset_is_named(source, message):
    with pytest.raises(InputError, match=message):
        load_datacenter(source)


def test_generate_takes_a_toml_file(cli, read, tmp_path):
    site, out = read(SENTENCE), tmp_path / "out.json"
    assert cli("generate", "cxl", "--jobs", 3, "--datacenter", tmp_path / "site.toml", "--out", out).code == 0
    assert ddcopt.load(out).datacenter == site

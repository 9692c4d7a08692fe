"""What allot-kubelet makes of its options and of gpu_config.json. tests/engines has the rest."""

import pytest

from support import build_dir

PROGRAM = build_dir() / "allot-kubelet"

pytestmark = pytest.mark.skipif(not PROGRAM.exists(), reason="allot-kubelet needs nghttp2 and protobuf-c")


def command(node, config, *args):
    (node.dir / "gpu_config.json").write_text(config)
    return [PROGRAM, "--sysroot", node.root, "--kubelet-dir", node.dir, "-f", "gpu_config.json", *args]


def sharing(settings):
    return '{"GPUSharingConfig": {' + settings + "}}"


@pytest.mark.parametrize(
    ("config", "offered"),
    [
        ("{}", 2),
        (
            '{\r\n\t"gpusharingconfig": {"gpusharingstrategy": "time-sharing", "maxsharedclientspergpu": 3}}',
            6,
        ),
        (
            '{"GPUPartitionSize":"","MaxTimeSharedClientsPerGPU":0,'
            '"GPUSharingConfig":{"GPUSharingStrategy":"","MaxSharedClientsPerGPU":0},'
            '"HealthCriticalXid":null,"GPUFractionDivisor":1}',
            2,
        ),
    ],
    ids=["empty", "any case", "as Go writes defaults"],
)
def test_good_files(node, config, offered):
    node.add_nvidia(2)
    plugin = node.spawn(command(node, config))
    assert next(line for line in plugin.stderr if "healthy" in line).endswith(
        f"{offered} of {offered} healthy\n"
    )


@pytest.mark.parametrize(
    ("config", "words"),
    [
        (sharing('"GPUSharingStrategy": "mps", "MaxSharedClientsPerGPU": 2'), "'mps' is not implemented"),
        ('{"GPUFractionDivisor": 2}', "GPUFractionDivisor: it is not implemented"),
        ('{\n"GPUPartitionSise": "1g.5gb"}', "line 2: unknown setting 'GPUPartitionSise'"),
        (sharing('"MaxSharedClients": 2'), "MaxSharedClientsPerGPU"),
        (sharing('"GPUSharingStrategy": "time-sharing"'), "MaxSharedClientsPerGPU: time-sharing needs it"),
        (sharing('"MaxSharedClientsPerGPU": 2'), "GPUSharingStrategy: it is missing"),
        ('{"GPUSharingConfig": 2}', "GPUSharingConfig: expected keys and values"),
        ('{"MaxTimeSharedClientsPerGPU": 1001}', "up to 1000"),
        ('{"MaxTimeSharedClientsPerGPU": -1}', "whole number"),
        ('{"HealthCriticalXid": "48,79"}', "expected a list"),
        ('{"HealthCriticalXid": [48, [79]]}', "HealthCriticalXid: expected a whole number"),
        ('{"GPUPartitionSize": ["1g.5gb"]}', "name of a profile"),
        ('{"GPUPartitionSize": "1g.5gb", "gpupartitionsize": "2g.10gb"}', "given twice"),
        ('{"\\u001b[2J": 1}', "\\x1b[2J"),
        ("[]", "expected keys and values"),
        ("{", "line "),
        ("", "is empty"),
    ],
)
def test_a_bad_file_is_refused_by_name(node, config, words):
    result = node.run(command(node, config))
    (line,) = result.stderr.splitlines()
    assert result.returncode == 2
    assert "gpu_config.json" in line
    assert words in line


@pytest.mark.parametrize(
    ("args", "env", "words"),
    [
        (["-f", "absent.json"], {}, "absent.json"),
        (["--driver-dir", "relative"], {}, "does not start with /"),
        (["--driver-dri", "/x"], {}, "--driver-dir"),
        (["--quarantine", "5"], {}, "--quarantine"),
        (["--machine", "a30"], {}, "unknown option '--machine'"),
        (["--kubelet-dir", "/" + "long" * 30], {}, "too long for a socket"),
        (["extra"], {}, "'extra'"),
        ([], {"XID_CONFIG": "48;79"}, "XID_CONFIG: '48;79' is not an Xid"),
    ],
)
def test_bad_usage(node, args, env, words):
    node.add_nvidia()
    result = node.run(command(node, "{}", *args), env)
    assert result.returncode == 2
    assert words in result.stderr


def test_it_is_installed_beside_the_command(node):
    node.run(["cmake", "--install", build_dir(), "--prefix", node.dir], check=True)
    version = node.run([node.dir / "bin/allot-kubelet", "--version"]).stdout
    assert version == node.run(["allot", "--version"]).stdout.replace("allot", "allot-kubelet")
    assert "--driver-dir DIR" in node.run([node.dir / "bin/allot-kubelet", "--help"]).stdout

"""The job scripts on a real two-node SLURM cluster, all on loopback."""

import getpass
import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
import torch
import yaml

from data_prep.jobs.array import Array
from data_prep.jobs.runner import Runner
from tests.datasets import DATASETS, outputs, save, screenshot
from tests.docs import follow
from tests.models import metrics, overrides, state, train
from tests.processes import cli, free_port, steps_logged, wait_for

ROOT = Path(__file__).parents[2]
TWO_RANKS = ["--nodes=2", "--ntasks-per-node=1", "--cpus-per-task=1"]
RUN = ["train.steps=40", "train.global_batch=2", "optim.lr=1e-3", "parallel.tp=2", "data.threads=1"]
pytestmark = [
    pytest.mark.long,
    pytest.mark.skipif(not shutil.which("slurmctld") or os.geteuid(), reason="needs slurm-wlm and root"),
]


class Cluster:
    def __init__(self, folder):
        self.folder = folder
        self.env = os.environ | {
            "SLURM_CONF": str(folder / "slurm.conf"),
            "MEGATRON_GUI_HOME": str(ROOT),
            "VIRTUAL_ENV": sys.prefix,
            "PATH": f"{Path(sys.executable).parent}:{os.environ['PATH']}",
            "MASTER_ADDR": "127.0.0.1",
            "MASTER_PORT": str(free_port()),
            "GLOO_SOCKET_IFNAME": "lo",
            "OMP_NUM_THREADS": "1",
        }

    def run(self, *command, **env):
        command = list(map(str, command))
        return subprocess.run(
            command, env=self.env | env, cwd=self.folder, capture_output=True, text=True, check=True
        ).stdout.strip()

    def submit(self, *settings, **env):
        return self.run("sbatch", "--parsable", *TWO_RANKS, ROOT / "launch" / "pretrain.sbatch", *settings, **env)

    def field(self, job, name):
        return self.run("squeue", "--states=all", "--noheader", f"--jobs={job}", f"--Format={name}:999")

    def finish(self, job):
        """The job's last state and how often it was requeued."""

        released = {"0"}

        def ended():
            now, restarts = self.field(job, "State"), self.field(job, "RestartCnt")
            if now == "PENDING" and restarts not in released:
                # SLURM holds a requeued job back for two minutes. Started within the second in which its last
                # credential was revoked, it would be refused.
                command = ["scontrol", "update", f"JobId={job}", "StartTime=now+3"]
                if subprocess.run(command, env=self.env, capture_output=True).returncode == 0:
                    released.add(restarts)
            return now in ("COMPLETED", "FAILED", "CANCELLED") and now

        return wait_for(ended, 300, 0.5), int(self.field(job, "RestartCnt"))

    def log(self, job):
        return (self.folder / f"slurm-pretrain-{job}.out").read_text()


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    folder = tmp_path_factory.mktemp("slurm")
    nodes = "".join(
        f"NodeName={name} NodeHostname=localhost NodeAddr=127.0.0.1 Port={free_port()}\n" for name in ("a", "b")
    )
    (folder / "slurm.conf").write_text(f"""
ClusterName=test
SlurmctldHost=localhost(127.0.0.1)
SlurmctldPort={free_port()}
CommunicationParameters=NoInAddrAny,NoCtldInAddrAny
SlurmUser={getpass.getuser()}
AuthType=auth/none
CredType=cred/none
ProctrackType=proctrack/linuxproc
TaskPlugin=task/none
MpiDefault=none
MailProg=/bin/true
SelectType=select/cons_tres
GresTypes=gpu
SlurmdParameters=config_overrides
SchedulerParameters=sched_interval=1,batch_sched_delay=0
StateSaveLocation={folder}/state
SlurmdSpoolDir={folder}/spool-%n
SlurmctldPidFile={folder}/controller.pid
SlurmdPidFile={folder}/%n.pid
SlurmctldLogFile={folder}/controller.log
SlurmdLogFile={folder}/%n.log
NodeName=DEFAULT CPUs=64 RealMemory=1000 Gres=gpu:8
{nodes}PartitionName=all Nodes=a,b Default=YES State=UP
""")
    for number in range(8):  # SLURM counts a GPU only if it has a file. Nothing opens these.
        (folder / f"gpu{number}").symlink_to("/dev/null")
    (folder / "gres.conf").write_text(f"Name=gpu File={folder}/gpu[0-7] Flags=no_gpu_env\n")
    cluster = Cluster(folder)
    commands = (["slurmctld", "-D"], ["slurmd", "-D", "-N", "a"], ["slurmd", "-D", "-N", "b"])
    daemons = [subprocess.Popen(command, env=cluster.env, stderr=subprocess.DEVNULL) for command in commands]
    try:
        wait_for(lambda: cluster.run("sinfo", "--noheader", "--format=%T %D") == "idle 2", 60, 0.5)
        yield cluster
        cluster.run("scancel", "--partition=all")
    finally:
        for daemon in daemons:
            daemon.terminate()
            daemon.wait()


def test_a_warned_job_requeues_and_ends_as_an_unbroken_one(cluster, model, shards, tmp_path):
    name, run = """it's "stage 1", $HOME *""", tmp_path / "a run"
    job = cluster.submit(*overrides(model, shards, run, *RUN, f"wandb.name={name}", "checkpoint.every=999"))
    wait_for(lambda: steps_logged(run) >= 3)
    cluster.run("scancel", "--batch", "--signal=USR1", job)
    assert cluster.finish(job) == ("COMPLETED", 1), cluster.log(job)
    assert "Requeueing after exit code 75" in cluster.log(job) and "resuming" in cluster.log(job)
    assert yaml.safe_load((run / "config.yaml").read_text())["wandb"]["name"] == name

    expected = train(model, shards, tmp_path / "unbroken", "recipe=video2gui_pretrain", *RUN)
    assert [(row["step"], row["loss"]) for row in metrics(run)] == [(row["step"], row["loss"]) for row in expected]
    torch.testing.assert_close(state(run), state(tmp_path / "unbroken"), rtol=0, atol=0)


def test_a_cancelled_job_saves_and_stays_cancelled(cluster, model, shards, tmp_path):
    job = cluster.submit(*overrides(model, shards, tmp_path, *RUN, "train.steps=99999", "checkpoint.every=99999"))
    wait_for(lambda: steps_logged(tmp_path))
    cluster.run("scancel", job)
    assert cluster.finish(job) == ("CANCELLED", 0)
    assert (tmp_path / "checkpoints" / f"step-{steps_logged(tmp_path):08d}").is_dir(), cluster.log(job)


def test_a_damaged_pack_does_not_crash_loop(cluster, model, shards, tmp_path):
    with (shutil.copytree(shards, tmp_path / "shards") / "shard-000000.tar").open("r+b") as file:
        file.write(b"damage")
    job = cluster.submit(
        *overrides(model, tmp_path / "shards", tmp_path / "run", *RUN, "parallel.tp=1", "parallel.dp=2")
    )
    assert cluster.finish(job) == ("FAILED", 0)
    assert "data.skip_packs" in cluster.log(job)


def fake_program(folder, script):
    (path := folder / "megatron-gui").write_text(f"#!{sys.executable}\n{script}")
    path.chmod(0o755)
    return f"{folder}:{os.environ['PATH']}"


def test_crashes_are_requeued_a_bounded_number_of_times_and_a_dead_rank_ends_the_rest(cluster, tmp_path):
    script = "import os, time\nos.kill(os.getpid(), 9) if os.environ['SLURM_PROCID'] == '1' else time.sleep(999)"
    job = cluster.submit(PATH=fake_program(tmp_path, script), MAX_CRASHES="1")
    assert cluster.finish(job) == ("FAILED", 1)
    assert "too many crashes" in cluster.log(job)


def test_the_ablation_table_is_nine_jobs_in_one_group(cluster, tmp_path):
    from megatron_gui.training.config import load_config

    script = f"import json, sys\nprint(json.dumps(sys.argv[2:]), file=open('{tmp_path}/calls', 'a'))"
    command = [
        ROOT / "launch" / "ablate.sh",
        "--nodes=1",
        "--ntasks-per-node=1",
        "runs/table",
        "one",
        "two",
        "model.path=base",
    ]
    cluster.run(*command, PATH=fake_program(tmp_path, script))
    wait_for(lambda: not cluster.run("squeue", "--noheader"), 120, 0.5)
    configs = [load_config(json.loads(line)) for line in (tmp_path / "calls").read_text().splitlines()]
    table = {
        Path(c.run.dir).name: (
            c.model.path,
            c.data.path,
            [name for name, weight in vars(c.objectives).items() if not weight],
        )
        for c in configs
    }
    expected = {"no-stage1": ("base", "two", [])}
    for row, off in (("full", []), ("no-ground", ["ground"]), ("no-action", ["action"]), ("no-traj", ["traj"])):
        expected |= {f"{row}-stage1": ("base", "one", off), row: (f"runs/table/{row}-stage1", "two", [])}
        assert list(table).index(f"{row}-stage1") < list(table).index(row)
    assert table == expected and {config.wandb.group for config in configs} == {"table"}


def test_an_array_imports_and_packs_as_the_local_cores_do(cluster, model, tmp_path):
    element = {"instruction": "保存", "bbox": [0.1, 0.2, 0.3, 0.4]}
    rows = [{"img_filename": f"{n % 7}.png", "url": "x" * 2000, **element} for n in range(9000)] + [{}]
    save(tmp_path / "in", {"web.json": rows, **{f"{n}.png": None for n in range(7)}})

    def commands(name):
        yield ["import", "os_atlas", tmp_path / "in", "--out", tmp_path / name]
        yield ["pack", tmp_path / "local", "--out", tmp_path / f"{name} shards", "--model", model]

    for local, array in zip(commands("local"), commands("array"), strict=True):
        assert cli(*local).returncode == 0
        job = cluster.run("sbatch", "--parsable", ROOT / "launch" / "prepare.sbatch", *array, "--workers=2", JOBS="2")
        assert cluster.finish(job) == ("COMPLETED", 0), (cluster.folder / f"slurm-prepare-{job}.out").read_text()
    for kind in ("", " shards"):
        assert outputs(tmp_path / f"array{kind}") == outputs(tmp_path / f"local{kind}") != {}
        assert len(list((tmp_path / f"array{kind}").rglob("*_result.pkl"))) == 2

    refused = cli(*array, "--slurm", "jobs=2 partition=none", env=cluster.env)
    assert refused.returncode == 2 and "invalid partition" in refused.stderr.lower()


def test_an_array_mines_as_the_local_cores_do(cluster, tmp_path):
    pytest.importorskip("rapidocr")
    from tests.recordings import make_recording

    make_recording(tmp_path / "videos" / "Tidy up.mp4", 8)
    mine = ["mine", tmp_path / "videos", "--route", "pixels", "--workers=1", "--out"]
    assert cli(*mine, tmp_path / "local").returncode == 0
    done = cli(*mine, tmp_path / "array", "--slurm", "jobs=2", env=cluster.env)
    assert done.returncode == 0, done.stderr
    local, array = ([path.read_text() for path in (tmp_path / name).glob("*.jsonl")] for name in ("local", "array"))
    assert array == local != [] and list((tmp_path / "array").rglob("mining/*_result.pkl"))


def test_an_array_whose_task_dies_says_so_and_leaves_no_job_behind(cluster, tmp_path, monkeypatch):
    monkeypatch.setenv("SLURM_CONF", cluster.env["SLURM_CONF"])
    runner = Runner(1, Array.parse("jobs=2"))
    with pytest.raises(OSError, match=r"job \d+_0 died; see .*log"):
        list(runner.map(os.system, ["kill -9 $PPID", "sleep 200"], "test", tmp_path))
    assert cluster.run("squeue", "--noheader", "--states=RUNNING,PENDING") == ""


def test_the_scoring_job_scores_every_checkpoint(cluster, model, shards, tmp_path):
    train(model, shards, run := tmp_path / "a run", "train.steps=2", "checkpoint.every=1")
    words = [run, "records", "--data", shards.parent / "records", "--max-new-tokens=1"]
    job = cluster.run("sbatch", "--parsable", ROOT / "launch" / "eval.sbatch", *words)
    assert cluster.finish(job) == ("COMPLETED", 0), (cluster.folder / f"slurm-eval-{job}.out").read_text()
    assert sorted(json.loads(path.read_text())["step"] for path in run.glob("evals/*/result.json")) == [1, 2]


def test_the_cluster_guide(cluster, model, tmp_path):
    for name, folder in {"wildgui": "WildGUI", "agentnet": "AgentNet"}.items():
        save(tmp_path / folder, DATASETS[name][0])
    row = {"img_filename": "a.png", "instruction": "Save", "bbox": [5, 5, 9, 9], "ui_type": "icon"}
    save(tmp_path / "ScreenSpot-Pro", {"annotations/a.json": [row], "images/a.png": screenshot(shade=0)})
    smaller = """
sbatch() {
    case "$*" in *train.sbatch*) set -- "$@" train.steps=2 train.global_batch=1 wandb.mode=offline ;; esac
    command sbatch --wait --nodes=1 --ntasks-per-node=1 "$@"
}
"""
    follow("docs/guides.md", "Video2GUI", tmp_path, model, smaller, cluster.env)
    assert len(metrics(tmp_path / "runs/stage2")) == 2 and (tmp_path / "models/video2gui/config.json").exists()

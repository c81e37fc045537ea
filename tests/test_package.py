import subprocess
import sys


def run(code):
    return subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)


def test_import_and_analysis_load_no_heavy_package():
    result = run(
        "import sys, cl_geometry as clg\n"
        "g = clg.realize(clg.weights.y_aware([0, 1, 2, 4, 4]), temperature=1)\n"
        "str(clg.compare(g.embedding, g))\n"
        "print(sorted({'torch', 'cvxpy', 'matplotlib', 'sklearn', 'pandas'} & set(sys.modules)))"
    )
    assert result.stdout.strip() == "[]", result.stderr


def test_the_demo_without_torch_gives_the_install_command():
    result = run(
        "import sys; sys.modules['torch'] = None\n"
        "from cl_geometry.cli.main import main; sys.exit(main(['demo']))"
    )
    assert result.returncode == 2
    assert 'pip install ".[train]"' in result.stderr
    assert "Traceback" not in result.stderr

from pathlib import Path
from runpy import run_path

from setuptools import find_packages, setup

# `pipelines` and `tuning` are common names in users' projects, so ours install inside `ascnet`.
setup(
    name="ascnet",
    description="Acoustic scene classification: from labelled recordings to a model that ships",
    long_description=Path(__file__).with_name("README.md").read_text(encoding="utf-8"),
    long_description_content_type="text/markdown",
    version=run_path(str(Path(__file__).parent / "ascnet" / "version.py"))["VERSION"],
    python_requires=">=3.11",
    packages=[
        *find_packages(include=["ascnet*"], exclude=["ascnet.pipelines*", "ascnet.tuning*"]),
        *(f"ascnet.{name}" for name in find_packages(include=["pipelines*", "tuning*"])),
    ],
    package_dir={"ascnet.pipelines": "pipelines", "ascnet.tuning": "tuning"},
    package_data={"": ["py.typed", "*.tsv", "*.html", "*.css", "*.js"]},
    install_requires=[
        "ai-edge-litert>=2.0",
        "av>=19,<20",  # each major release removes arguments
        "chardet>=7.8,<8",
        "filelock>=3.16",
        "flatbuffers>=25.9.23",
        "grpcio>=1.60",
        "huggingface-hub>=0.30",
        "jinja2>=3.1",
        "joblib>=1.5",
        "keras>=3.16,<4",
        "keras-tuner>=1.4.8,<1.5",
        "kymatio>=0.3,<0.4",
        "librosa>=0.11",
        "markupsafe>=2.1",
        "matplotlib>=3.9.2",
        "numpy>=2",
        "openpyxl>=3.1",
        "pillow>=10",
        "platformdirs>=4",
        "pydantic>=2.9",
        "requests>=2.33",  # earlier ones warn about chardet 7
        "rich>=14.3",
        "safetensors>=0.5",
        "scikit-learn>=1.5",  # Bayesian search
        "scipy>=1.13",
        "soundfile>=0.13",
        "soxr>=0.5",
        "tensorflow>=2.22,<3",
        "tensorflow-io>=0.37; python_version < '3.13' and platform_system != 'Windows'",
        "tomli-w>=1.1",
        "typer>=0.19.1",
        "urllib3>=2",
        "xxhash>=3.5",
    ],
    extras_require={
        "and-cuda": ["tensorflow[and-cuda]>=2.22,<3"],
        "benchmarks": ["audioflux", "onnx", "onnxruntime", "psutil", "torch"],
        "dev": [
            "hypothesis",
            "import-linter",
            "mypy",
            "playwright",  # drives the Chromium on PATH
            "pytest",
            "pytest-xdist",
            "ruff",
            "sed_eval",
            "setuptools<80",  # sed_eval imports pkg_resources
            "tensorboard",
        ],
    },
    entry_points={"console_scripts": ["ascnet = ascnet.cli:main"]},
)

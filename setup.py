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
    python_requires=">=3.14",
    packages=[
        *find_packages(include=["ascnet*"], exclude=["ascnet.pipelines*", "ascnet.tuning*"]),
        *(f"ascnet.{name}" for name in find_packages(include=["pipelines*", "tuning*"])),
    ],
    package_dir={"ascnet.pipelines": "pipelines", "ascnet.tuning": "tuning"},
    package_data={"": ["py.typed", "*.tsv", "*.html", "*.css", "*.js"]},
    install_requires=[
        "ai-edge-litert>=2.5",
        "av>=19.2,<20",  # each major release removes arguments
        "chardet>=7.9,<8",
        "filelock>=4.7",
        "flatbuffers>=26.12",
        "grpcio>=1.86",
        "huggingface-hub>=2.9",
        "jinja2>=3.1",
        "joblib>=1.6",
        "keras>=3.16,<4",
        "keras-tuner>=1.4.8,<1.5",
        "kymatio>=0.3,<0.4",
        "markupsafe>=3.0",
        "matplotlib>=3.11",
        "numpy>=2.5,<2.6",  # TensorFlow 2.22 cannot be imported with 2.6
        "openpyxl>=3.1",
        "pillow>=13.1",
        "platformdirs>=4.16",
        "pydantic>=2.14",
        "requests>=2.34",
        "rich>=15.0",
        "safetensors>=0.8",
        "scikit-learn>=1.10",  # Bayesian search
        "scipy>=1.18",
        "soundfile>=0.14",
        "soxr>=1.2",
        "tensorflow>=2.22,<3",
        "tomli-w>=1.2",
        "typer>=0.37",
        "urllib3>=2.8",
        "xxhash>=4.1",
    ],
    extras_require={
        "and-cuda": ["tensorflow[and-cuda]>=2.22,<3"],
        "benchmarks": ["audioflux", "librosa", "onnx", "onnxruntime", "psutil", "torch"],
        "dev": [
            "hypothesis",
            "import-linter",
            "librosa",  # the reference for features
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

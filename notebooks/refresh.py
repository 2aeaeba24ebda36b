"""Run notebooks and store them with small outputs: `python notebooks/refresh.py [NOTEBOOK ...]`."""

import base64
import io
import sys
from pathlib import Path

import nbformat
from nbclient import NotebookClient
from PIL import Image

_WIDGET = "application/vnd.jupyter.widget-view+json"


def refresh(path: Path) -> None:
    notebook = nbformat.read(path, as_version=4)
    options = {"record_timing": False, "coalesce_streams": True}
    NotebookClient(notebook, resources={"metadata": {"path": path.parent}}, **options).execute()
    notebook.metadata.pop("widgets", None)
    for cell in notebook.cells:
        if cell.cell_type == "code":
            # A slider needs a kernel; stored, it shows as an error.
            cell.outputs = [output for output in cell.outputs if _WIDGET not in output.get("data", ())]
            for output in cell.outputs:
                if "image/png" in output.get("data", ()):
                    output.data["image/png"] = _with_fewer_colours(output.data["image/png"])
    scratch = path.with_suffix(".tmp")
    nbformat.write(notebook, scratch)
    scratch.replace(path)


def _with_fewer_colours(png: str) -> str:
    image, smaller = Image.open(io.BytesIO(base64.b64decode(png))).convert("RGB"), io.BytesIO()
    image.quantize(256).save(smaller, "png", optimize=True)
    return base64.b64encode(smaller.getvalue()).decode()


if __name__ == "__main__":
    here = Path(__file__).parent
    for chosen in sys.argv[1:] or sorted([*here.glob("*.ipynb"), *here.glob("solutions/*.ipynb")]):
        refresh(Path(chosen))
        print("stored", chosen)

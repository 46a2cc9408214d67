"""What the files that the docs' examples name are, in the tests."""

import re
import shutil

from cases import FOLDER
from PIL import Image

COPIES = {
    "agent": "sources/messy/agent",
    "capsnet.h5": "cases/k224_source_capsnet/model.h5",
    "capsules.py": "sources/capsules.py",
    "causal.h5": "cases/k215_causal_conv1d_k2_s1_d1/model.h5",
    "compiled.h5": "cases/k215_loss_images/model.h5",
    "custom.h5": "cases/k215_custom_layers_h5/model.h5",
    "custom.keras": "cases/k3_custom_layers_keras/model.keras",
    "data.npz": "cases/k215_digits/expected.npz",
    "demand.ipynb": "sources/messy/demand.ipynb",
    "demand_01.weights.h5": "cases/k3_script_notebook/demand_01.weights.h5",
    "frames.h5": "cases/k215_stream_frames/model.h5",
    "inputs_and_outputs.h5": "cases/k215_causal_conv1d_k2_s1_d1/inputs_and_outputs.h5",
    "keras_model.h5": "apps/k215/pictures.h5",
    "lambda.h5": "cases/k215_lambda_values/model.h5",
    "masks.zip": "cases/k215_traced_masks/model.zip",
    "model.h5": "cases/k215_digits/model.h5",
    "models/causal": "cases/k215_causal_conv1d_k2_s1_d1",
    "models/digits": "cases/k215_digits",
    "my_converters.py": "documented_converters.py",
    "old.h5": "cases/k1tf_loss_masked_steps/model.h5",
    "pair.h5": "cases/k215_daily_pair/model.h5",
    "pets.h5": "apps/k215/scores.h5",
    "policy.h5": "cases/k224_script_agent/policy.h5",
    "reviews.keras": "cases/k3tf_text_longest/model.keras",
    "sentiment.h5": "cases/k215_daily_tokens/model.h5",
    "sharded": "cases/k3_container_shards",
    "signatures.zip": "doubtful/k215_signatures.zip",
    "stack.h5": "cases/k215_daily_causal_stack/model.h5",
    "stateful.h5": "cases/k215_stateful_layers/model.h5",
    "tagger.zip": "cases/k215_traced_tagger/model.zip",
    "text.keras": "cases/k3tf_text_vectorization/model.keras",
    "texts.txt": "cases/k215_daily_tokens/texts.txt",
    "tokenizer.json": "cases/k215_daily_tokens/tokenizer.json",
    "tokenizer.pickle": "apps/k215/tokenizer4.pickle",
    "yolo.h5": "cases/k215_source_yolo/model.h5",
    "yolo.py": "sources/yolo.py",
}
PICTURES = ["photo.png", "photos/cat/1.png", "photos/dog/1.png"]
TEXTS = {
    "labels.txt": "0 cat\n1 dog\n2 bird\n",
    "pets.csv": "id,weight,height,age,note,kind\nA1,0.4,-1,2,shy,cat\nA2,1.5,0.2,-3,,dog\n",
}


def provide(page_text, folder):
    """Only those that the page names, since another page may write a file of the same name."""
    words = set(re.findall(r"[\w.]+", page_text))
    for name in (name for name in [*COPIES, *PICTURES, *TEXTS] if name.partition("/")[0] in words):
        (target := folder / name).parent.mkdir(parents=True, exist_ok=True)
        if name in TEXTS:
            target.write_text(TEXTS[name])
        elif name in PICTURES:
            Image.linear_gradient("L").save(target)
        else:
            source = FOLDER.parent / COPIES[name]
            (shutil.copytree if source.is_dir() else shutil.copyfile)(source, target)

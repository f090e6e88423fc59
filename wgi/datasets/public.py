"""Public data sets by name: fetched once from a pinned commit, checked by hash, and cached."""

import os
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import groupby
from pathlib import Path
from typing import Any

import numpy as np

from wgi.core.bags import Bags
from wgi.core.errors import InputError
from wgi.datasets.dataset import Dataset, joined_parts

_HOST = "https://raw.githubusercontent.com"
_RETRIES = 2
_AEON = "aeon-toolkit/aeon/a101ddc8b35a65441609b45c9bcce5aeafa0c131/aeon/datasets/data"
_MIL = "rosasalberto/mil/a2c6414122da38dbfeea94d5a660e7306e2408aa/mil/data/datasets/csv"
_SSHN = "deep-spin/SSHN/f0a0457a16965ea07c753fbbbb6148680be366c8/scripts/datasets/mil_datasets"
_SSHN_TERMS = "the MIT licence, and its README adds non-commercial use"
_LABEL_THEN_BAG = {"label_column": 0, "bag_column": 1}

# `wgi.read`, which lies in a layer above this one.
Reader = Callable[[Path], Dataset]


def _as_read(paths: list[Path], read: Reader) -> Dataset:
    if len(paths) == 1:
        return read(paths[0])
    training, test = paths
    return joined_parts({"train": read(training), "test": read(test)})


def _corel(paths: list[Path], read: Reader) -> Dataset:
    """The file sets dogs against the rest. It has a hundred images a class, with the eleventh class first."""
    data = read(paths[0]).subset(np.r_[100:1100, 0:100, 1100:2000])
    return replace(data, labels=np.repeat(np.arange(20), 100))


def _spoken_digits(paths: list[Path], read: Reader) -> Dataset:
    """Blank lines part the utterances, which go by digit and then by speaker, ten of each."""
    n_digits = 10
    n_repetitions = 10
    bags = []
    labels = []
    speakers: list[int] = []
    split = []
    for part, path in zip(("train", "test"), paths, strict=True):
        runs = groupby(path.read_text().splitlines(), key=lambda line: bool(line.strip()))
        utterances = [np.loadtxt(lines, np.float32, ndmin=2) for is_filled, lines in runs if is_filled]
        digit, place = np.divmod(np.arange(len(utterances)), len(utterances) // n_digits)
        first_speaker = len(set(speakers))
        bags += utterances
        labels += digit.tolist()
        speakers += (first_speaker + place // n_repetitions).tolist()
        split += [part] * len(utterances)
    return Dataset(Bags(bags), np.array(labels), split=np.array(split), groups=np.array(speakers))


@dataclass(frozen=True)
class PublicSet:
    """`files` has the SHA-256 of each file in `folder`: one file, or the training part and the test part.

    `options` are those of `wgi.read`, and `assemble` makes the set from the files. `terms` are those of the
    repository that holds the copy. The data's own authors may have set others.
    """

    credit: str
    folder: str
    files: Mapping[str, str]
    options: Mapping[str, Any] = field(default_factory=dict)
    terms: str = "no licence"
    assemble: Callable[[list[Path], Reader], Dataset] = _as_read


PUBLIC = {
    "musk1": PublicSet(
        "Dietterich, Lathrop and Lozano-Pérez 1997 (UCI)",
        "yanyongluan/MINNs/f816645f5d7bbc9366b95fc967f775426fc081c1/dataset",
        {"musk1.mat": "70df92db207795ce7d3a8212d8f945a6b4b2d29eff2a5be1cfa11e8e36d02e9e"},
    ),
    "musk2": PublicSet(
        "Dietterich, Lathrop and Lozano-Pérez 1997 (UCI)",
        _MIL,
        {"musk2.csv": "14040c8891369392f87f4ce8969a20657e615e40e042f02d1a2fe2cabab01717"},
        _LABEL_THEN_BAG,
        terms="the MIT licence",
    ),
    "elephant": PublicSet(
        "Andrews, Tsochantaridis and Hofmann 2002",
        _MIL,
        {"elephant.csv": "ffe36a08fb0b8175ff8a4e7eeac6ccfd3300f84dbc047a6fb3ff7ca1a1caf6c9"},
        _LABEL_THEN_BAG,
        terms="the MIT licence",
    ),
    "fox": PublicSet(
        "Andrews, Tsochantaridis and Hofmann 2002",
        _SSHN,
        {"fox_100x100.mat": "9c550a12a4417f99eb81ad6fd16506ab1772a18dcb5fcb2e7a555a99f07c7ad2"},
        terms=_SSHN_TERMS,
    ),
    "tiger": PublicSet(
        "Andrews, Tsochantaridis and Hofmann 2002",
        _SSHN,
        {"tiger_100x100.mat": "b37a443b25ed98089d86900db6dc3774ce4293e56c186337518e977ffff0b817"},
        terms=_SSHN_TERMS,
    ),
    "mutagenesis_atoms": PublicSet(
        "Srinivasan, Muggleton and King",
        "Andmo2004/DBSCAN-TO-MIL-TFG/117c541d71c5b02721df1a239744b3ad928ee2d8/datasets",
        {"mutagenesis3_atoms.arff": "61ee6d07b82bcdd44211040d7c59dbf8e3e8d3219f73d5d85eb95b54c1192b67"},
    ),
    "hockey": PublicSet(
        "Zhou, Sun and Li 2009, from 20 Newsgroups",
        "macarbonneau/MILSurvey/c612d614d945f9f442d7454e288b34369e294e58/Datasets/Newsgroups",
        {"rec_sport_hockey.txt": "ad9afd47595590701cbbbe4cda7e3505ca7fba0650d355b4d64be9d3ae86b6fd"},
        {"bag_column": 0, "label_column": 1, "instance_label_column": 3, "drop_columns": [2]},
        terms="the CRAPL, for validating scientific claims",
    ),
    "corel20": PublicSet(
        "Chen, Bi and Wang 2006",
        _MIL,
        {"corel_dogs.csv": "d499f15d29e9a6cb55152c2a65b01a445dae06ae30af7c4ddd57d821d70a53f0"},
        _LABEL_THEN_BAG,
        terms="the MIT licence",
        assemble=_corel,
    ),
    "birds": PublicSet(
        "Briggs et al., the MLSP 2013 contest, from kdis-lab's MIML library",
        "kdis-lab/MIML/f0e7525becd11e7d3c3d9f5893f06ab11e2063d5/mavenProject/data",
        {"miml_birds.arff": "9d1745ee3085713d0ee7c5bb66f6817774cc04f44d4f372ddb27366517bff17c"},
        terms="the GPL-3.0 licence",
    ),
    "japanese_vowels": PublicSet(
        "Kudo, Toyama and Shimbo 1999 (UCI), from aeon",
        f"{_AEON}/JapaneseVowels",
        {
            "JapaneseVowels_TRAIN.ts": "68a430eabd919cc77f40b1f5f3bc0dcafacc1486bca9260785aeb7d262cc78cd",
            "JapaneseVowels_TEST.ts": "b3d41d6a0ca3bcad3afb9ca7d4365382aa51341e2e58bae2a574babdda5b9462",
        },
        terms="the BSD 3-Clause licence",
    ),
    "arabic_digits": PublicSet(
        "Bedda and Hammami 2008 (UCI)",
        "Wanghley/speech-digit-recognition/dff934659128328feb37dbc758ad839b6099e592/data",
        {
            "Train_Arabic_Digit.txt": "cecd3ee9951658e5391f0342e9b6467ba7c0e7ecff5c9012b9c1ed9f81b97bc6",
            "Test_Arabic_Digit.txt": "de40eac66ce18fca8924bad592002ee7ef646fc84d48b065ce21ac9f88946922",
        },
        terms="the MIT licence, in its README alone",
        assemble=_spoken_digits,
    ),
    "cardano": PublicSet(
        "CardanoSentiment, from aeon's regression archive",
        f"{_AEON}/CardanoSentiment",
        {
            "CardanoSentiment_TRAIN.ts": "95790a5439da5480345d6b8d6c35b69862bcc0b808dae183e4741cef9a90d589",
            "CardanoSentiment_TEST.ts": "3b432941db90e60e9a6d43f90241ab105f6b2a7a5e234bc6c0303cb0dab0c036",
        },
        terms="the BSD 3-Clause licence",
    ),
}


def load(name: str, read: Callable[..., Dataset]) -> Dataset:
    """The set of this name, with its credit and terms among its `roles`. `read` is `wgi.read`."""
    public = PUBLIC[name]
    data = public.assemble(fetch(public), partial(read, **public.options))
    roles = {
        "format": "public data",
        "credit": public.credit,
        "address": f"GitHub, {public.folder}",
        "terms": f"that repository states {public.terms}",
    }
    return replace(data, name=name, roles=roles)


def fetch(public: PublicSet) -> list[Path]:
    """The files in the cache, `WGI_CACHE`. `WGI_MIRROR` is another server with the same paths."""
    import pooch

    cache = Path(os.environ.get("WGI_CACHE") or pooch.os_cache("wgi")).expanduser()
    host = (os.environ.get("WGI_MIRROR") or _HOST).rstrip("/")
    source = pooch.Pooch(cache, f"{host}/{public.folder}/", dict(public.files), retry_if_failed=_RETRIES)
    paths = []
    for name, checksum in public.files.items():
        try:
            paths.append(Path(source.fetch(name)))
        except (OSError, ValueError) as error:
            # The messages of requests run to several hundred characters, but its classes say enough.
            cause = getattr(error, "strerror", None) or type(error).__name__
            if type(error) is ValueError:
                cause = "what came has another SHA-256"
            if (response := getattr(error, "response", None)) is not None:
                cause = f"HTTP {response.status_code} {response.reason}"
            remedy = f"put that file in the cache folder {cache}, which WGI_CACHE sets"
            if (placed := cache / name).is_file():
                remedy = f"{placed} has the SHA-256 {pooch.file_hash(str(placed))}, not {checksum}"
            raise InputError(f"cannot fetch {source.get_url(name)} ({cause}): {remedy}") from error
    return paths

"""Walk folder trees: measure them, and in a root also recognise and prove what is in them.

`trees.py` is the entry point, and takes a `WalkRequest` (`request.py`). It hands short slices of each walk
to helper processes (`workers.py`). `slices.py` measures; `inspector.py` says what each folder is, with
`recognise.py` and `proofs.py`. `totals.py` adds the slices up to a `Tree`.

This file must import nothing: the helper processes load it.
"""

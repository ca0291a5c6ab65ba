"""Records what a call reads and writes outside the program, as the facts of a manifest.

Beyond docs/reference/cache.md:

- A file that a known library reads brings its companions: a write-ahead log, external data, HDF5's links.
- What a call sees in a folder that it has made or cleared counts. What `logging`'s handlers write does not.
- Every call depends on the locale's encoding and formats. The other settings count by what the code reaches.
- What installed packages do while they load does not count.
- The reads of other threads count, since they may be a pool's. A cached call in another thread counts if it
  begins and ends during this one. That can cause a miss, and no stale hit.
- The first miss in a process reads each file once more, to hash it.
"""

# Made up for the manual, in the format of ROCm's counter_defs.yaml. The event numbers are not AMD's.
rocprofiler-sdk:
  counters-schema-version: 1
  counters:
  - {name: SQ_WAVES, definitions: [{architectures: &all [gfx90a, gfx942], block: SQ, event: 1}]}
  - {name: SQ_INSTS_VALU, definitions: [{architectures: *all, block: SQ, event: 2}]}
  - {name: TA_LOADS, definitions: [{architectures: *all, block: TA, event: 1}]}
  - {name: TA_STORES, definitions: [{architectures: *all, block: TA, event: 2}]}
  - {name: TA_BUSY, definitions: [{architectures: *all, block: TA, event: 3}]}
  - name: ValuPerWave
    definitions:
    - architectures: *all
      expression: reduce(SQ_INSTS_VALU,sum)/reduce(SQ_WAVES,sum)
  - name: LoadsPerStore
    definitions:
    - architectures: *all
      expression: reduce(TA_LOADS,sum)/reduce(TA_STORES,sum)

/* The micro:bit's memory, which the MPS2 board has too. */
MEMORY {
  FLASH : ORIGIN = 0x00000000, LENGTH = 256K
  RAM : ORIGIN = 0x20000000, LENGTH = 15K
}

/* The last 1K, which neither start-up nor a loader knows of, and so a reset leaves alone. */
kept_ram = ORIGIN(RAM) + LENGTH(RAM);

/* Brackets each profiled function, so that the firmware knows where they are. */
SECTIONS {
  .profiled : ALIGN(4) {
    filter_start = .; *(.profiled.filter); filter_end = .;
    control_start = .; *(.profiled.control); control_end = .;
    report_start = .; *(.profiled.report); report_end = .;
    . = ALIGN(4);
  } > FLASH
} INSERT AFTER .text;

// x86-64 routines that count their argument down, each with another way of hiding its caller.
#define COUNT_DOWN 1: dec %rdi; jnz 1b
#define FUNCTION(name) .globl name; .type name, @function; name:
#define END(name) .size name, . - name
    .text

FUNCTION(bare)
    COUNT_DOWN
    ret
END(bare)

FUNCTION(saves_registers)
    push %rbx
    push %rbp
    push %r12
    mov $7, %rbp
    COUNT_DOWN
    pop %r12
    pop %rbp
    pop %rbx
    ret
END(saves_registers)

FUNCTION(base_in_rax)
    .cfi_startproc
    mov %rsp, %rax
    .cfi_def_cfa_register %rax
    sub $200, %rsp
    and $-64, %rsp
    COUNT_DOWN
    mov %rax, %rsp
    .cfi_def_cfa_register %rsp
    ret
    .cfi_endproc
END(base_in_rax)

// Its callee has saved and overwritten the register that its rule needs.
FUNCTION(base_in_rbx)
    .cfi_startproc
    push %rbx
    .cfi_adjust_cfa_offset 8
    .cfi_offset %rbx, -16
    mov %rsp, %rbx
    .cfi_def_cfa_register %rbx
    and $-256, %rsp
    call overwrites_rbx
    mov %rbx, %rsp
    .cfi_def_cfa_register %rsp
    pop %rbx
    .cfi_adjust_cfa_offset -8
    ret
    .cfi_endproc
END(base_in_rbx)

FUNCTION(overwrites_rbx)
    .cfi_startproc
    push %rbx
    .cfi_adjust_cfa_offset 8
    .cfi_offset %rbx, -16
    xor %ebx, %ebx
    COUNT_DOWN
    pop %rbx
    .cfi_adjust_cfa_offset -8
    ret
    .cfi_endproc
END(overwrites_rbx)

// As OCaml 5 calls C: on another stack, which holds the way back.
FUNCTION(switches_stack)
    .cfi_startproc
    lea other_stack + 2048(%rip), %rax
    mov %rsp, 8(%rax)
    mov %rax, %rsp
    // The base is *(rsp + 8) + 8.
    .cfi_escape 0x0f, 5, 0x77, 8, 0x06, 0x23, 8
    COUNT_DOWN
    mov 8(%rsp), %rsp
    .cfi_def_cfa %rsp, 8
    ret
    .cfi_endproc
END(switches_stack)

// Its rule misses the push, and so finds a zero.
FUNCTION(wrong_rule)
    .cfi_startproc
    push $0
    COUNT_DOWN
    pop %rax
    ret
    .cfi_endproc
END(wrong_rule)

    .bss
    .balign 16
other_stack:
    .zero 4096
    .section .note.GNU-stack, "", @progbits

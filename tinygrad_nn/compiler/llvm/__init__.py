"""From statements to LLVM IR, and from that to machine code."""

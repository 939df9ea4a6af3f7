# 64-bit Arm with Linux, by Debian's and Ubuntu's cross compiler. Every Cortex-A of that kind has the CRC instructions.
set(CMAKE_SYSTEM_NAME Linux)
set(CMAKE_SYSTEM_PROCESSOR aarch64)
set(CMAKE_C_COMPILER aarch64-linux-gnu-gcc)
set(CMAKE_C_FLAGS_INIT -march=armv8-a+crc)
set(CMAKE_CROSSCOMPILING_EMULATOR qemu-aarch64)

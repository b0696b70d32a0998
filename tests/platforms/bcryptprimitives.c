// The one function of Windows' bcryptprimitives.dll that Rust's standard library calls.
#include <stddef.h>

__declspec(dllimport) unsigned char SystemFunction036(void *buffer, unsigned long size);

__declspec(dllexport) int ProcessPrng(void *buffer, size_t size) {
    return SystemFunction036(buffer, (unsigned long)size) != 0;
}

int DllMainCRTStartup(void) { return 1; }

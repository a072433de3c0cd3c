// A server that was configured against glibc before 2.26, as conda-forge's is, includes this header.
// It has since become part of locale.h.
#pragma once

#include <locale.h>

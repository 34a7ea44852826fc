#include "kernels.h"
#include "kernels_embed.h"

extern const Prebuilt scale_for_80{80, scale_sm80_cubin};

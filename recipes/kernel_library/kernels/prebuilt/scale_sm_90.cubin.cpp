#include "kernels.h"
#include "kernels_embed.h"

extern const Prebuilt scale_for_90{90, scale_sm90_cubin};

/* Stands in for a GPU's driver. Once loaded, it shows the kernel that it was built for. */
#include <generated/utsrelease.h>
#include <linux/module.h>

static char *built_for = UTS_RELEASE;
module_param(built_for, charp, 0444);
MODULE_LICENSE("Dual MIT/GPL");

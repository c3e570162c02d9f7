#include "driver/origin.h"

namespace mapdev::driver {

const char* (*current_site)() = [] { return ""; };

}  // namespace mapdev::driver

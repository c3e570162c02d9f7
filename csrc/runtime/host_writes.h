// Tells the hazard checker which CPU op writes to a pinned buffer. It would find the change
// anyway, but not the Python line.
#pragma once

namespace mapdev::runtime {

// Observes every op until no pinned copy is pending.
void observe_host_writes();

}  // namespace mapdev::runtime

#include "driver/graph.h"

#include <algorithm>
#include <map>
#include <ranges>
#include <sstream>
#include <stdexcept>

namespace mapdev::driver {

const Launch& Graph::Node::bind(const Bindings& bindings, Record& scratch) const {
  const Launch& captured = record.launch();
  if (rebindings.empty() && !captured.is_random) return captured;
  scratch.assign(captured);
  for (const auto& [operand, buffer, offset] : rebindings) {
    scratch.operand(operand).bytes = bindings.buffers[buffer] + offset;
  }
  if (captured.is_random) {
    PhiloxState& state = scratch.leading_argument<PhiloxState>();
    const PhiloxState first = bindings.generators[state.seed];
    state = {first.seed, first.offset + state.offset};
  }
  return scratch.launch();
}

bool Graph::has_kernels() const {
  return std::ranges::any_of(steps_,
                             [](const Step& it) { return std::holds_alternative<Node>(it.what); });
}

bool Graph::allocates(Range range) const {
  return std::ranges::any_of(steps_, [&](const Step& step) {
    const auto* allocation = std::get_if<Allocation>(&step.what);
    return allocation && allocation->range.meets(range);
  });
}

Range Graph::unbind(Range range, std::byte* anchor) {
  Range used{anchor, anchor};
  for (Step& step : std::views::reverse(steps_)) {
    // Before the buffer was allocated, its addresses belonged to others.
    const auto* allocation = std::get_if<Allocation>(&step.what);
    if (allocation && allocation->range.meets(range)) break;
    Node* node = std::get_if<Node>(&step.what);
    const Operands operands = node ? node->record.launch().operands : Operands();
    for (size_t i = 0; i < operands.size(); ++i) {
      std::byte* const first = operands[i].bytes;
      if (!has_footprint(operands[i]) || !range.contains({first, first + 1})) continue;
      if (std::ranges::count(node->rebindings, i, &Node::Rebinding::operand) > 0) {
        throw std::runtime_error("two storages share their memory");
      }
      node->rebindings.push_back({i, buffer_count_, first - anchor});
      used = {std::min(used.begin, first), std::max(used.end, Footprint(operands[i]).bounds().end)};
    }
  }
  ++buffer_count_;
  return used;
}

void Graph::for_each_bound_operand(const std::function<void(const Operand&)>& visit) const {
  for (const Step& step : steps_) {
    const Node* node = std::get_if<Node>(&step.what);
    const Operands operands = node ? node->record.launch().operands : Operands();
    for (size_t i = 0; i < operands.size(); ++i) {
      if (has_footprint(operands[i]) &&
          std::ranges::count(node->rebindings, i, &Node::Rebinding::operand) == 0) {
        visit(operands[i]);
      }
    }
  }
}

std::string Graph::to_dot() const {
  std::ostringstream dot;
  dot << "digraph mapdev {\n";
  std::map<int, std::vector<size_t>> ends;  // The kernels that each lane's next one follows.
  std::map<size_t, std::vector<size_t>> signalled;
  for (size_t i = 0; i < steps_.size(); ++i) {
    std::vector<size_t>& end = ends[steps_[i].lane];
    if (const Node* node = std::get_if<Node>(&steps_[i].what)) {
      const Launch& launch = node->record.launch();
      dot << "  " << i << " [label=\"" << launch.op << "\\n" << launch.kernel->name << "\"];\n";
      for (const size_t earlier : end) dot << "  " << earlier << " -> " << i << ";\n";
      end = {i};
    } else if (const Wait* wait = std::get_if<Wait>(&steps_[i].what)) {
      for (const size_t earlier : signalled[wait->signal]) {
        if (std::ranges::count(end, earlier) == 0) end.push_back(earlier);
      }
    } else if (std::holds_alternative<Signal>(steps_[i].what)) {
      signalled[i] = end;
    }
  }
  return dot.str() + "}\n";
}

}  // namespace mapdev::driver

// One score is touched for each target, so finding it is all the cost, and the arithmetic can be
// done in double for every dtype.
#include "kernels/nn/loss.h"
#include "kernels/nn/rows.h"

namespace mapdev::kernels {
namespace {

using namespace nn;

// The scores that a tile of targets picks.
struct Picks {
  int64_t count;
  std::byte* address[kTile];  // Null for an ignored target.
  double weight[kTile];
};

// Calls `body(first, picks)` for each tile of targets.
template <class Body>
void for_each_pick(const Operand& scores, const Operand& target, const Operand& weight,
                   int64_t ignore_index, Body body) {
  const int64_t classes = scores.size(1), class_stride = scores.stride(1) * scores.item_size;
  const Input<double> weights(weight, weight ? classes : 0);
  Order positions(scores);
  for (int dim = 0; dim < scores.ndim; ++dim) {
    if (dim != 1) positions.append(dim);
  }
  const Flat first_class(scores, positions), targets(target);

  parallel_for(target.numel(), kTile, [&](int64_t begin, int64_t end) {
    Tile<int64_t> tile;
    Picks picks;
    picks.count = end - begin;
    const int64_t* labels = targets.read(begin, picks.count, tile.data());
    for (int64_t i = 0; i < picks.count; ++i) {
      const int64_t label = labels[i];
      const bool ignored = label == ignore_index;
      if (!ignored && (label < 0 || label >= classes)) {
        throw std::out_of_range("Target " + std::to_string(label) + " is out of bounds for " +
                                std::to_string(classes) + " classes.");
      }
      picks.address[i] = ignored ? nullptr : first_class.address(begin + i) + label * class_stride;
      picks.weight[i] = ignored ? 0 : weight ? weights[label] : 1;
    }
    body(begin, picks);
  });
}

// An ignored target reads as zero, whatever its scores hold.
void gather_picks(const Picks& picks, const Operand& scores, double* values) {
  Tile<double> packed;
  dispatch_size(scores.item_size, [&]<class Element> {
    auto* elements = reinterpret_cast<Element*>(packed.bytes);
    for (int64_t i = 0; i < picks.count; ++i) {
      elements[i] = picks.address[i] ? *reinterpret_cast<Element*>(picks.address[i]) : Element();
    }
  });
  load(packed.bytes, scores.dtype, 1, picks.count, values);
}

void scatter_picks(const Picks& picks, const Operand& scores, const double* values) {
  Tile<double> packed;
  store(packed.bytes, scores.dtype, 1, picks.count, values);
  dispatch_size(scores.item_size, [&]<class Element> {
    const auto* elements = reinterpret_cast<const Element*>(packed.bytes);
    for (int64_t i = 0; i < picks.count; ++i) {
      if (picks.address[i]) *reinterpret_cast<Element*>(picks.address[i]) = elements[i];
    }
  });
}

}  // namespace

void run(const NllLoss& args, Operands operands) {
  const Operand &out = operands[0], &scores = operands[2], &target = operands[3];
  const bool reduces = args.reduction != LossReduction::None;
  const Flat losses(out);
  struct Total {
    double loss = 0, weight = 0;
  };
  const int64_t tiles = ceil_div(target.numel(), kTile);
  const Scratch<Total> totals(tiles);

  for_each_pick(scores, target, operands[4], args.ignore_index, [&](int64_t first, Picks& picks) {
    Tile<double> loss;
    gather_picks(picks, scores, loss);
    Total total;
    for (int64_t i = 0; i < picks.count; ++i) {
      if (picks.address[i]) loss[i] *= -picks.weight[i];
      total.loss += loss[i];
      total.weight += picks.weight[i];
    }
    totals[first / kTile] = total;
    if (!reduces) losses.store(first, picks.count, loss.data());
  });

  Total total;
  for (int64_t tile = 0; reduces && tile < tiles; ++tile) {
    total.loss += totals[tile].loss;
    total.weight += totals[tile].weight;
  }
  if (args.reduction == LossReduction::Mean) total.loss /= total.weight;
  if (reduces) store_all(out, &total.loss);
  store_all(operands[1], &total.weight);
}

void run(const NllLossBackward& args, Operands operands) {
  const Operand &grad_input = operands[0], &target = operands[2];
  const Flat grad_output(operands[1], Order::row_major(target));
  const Input<double> total_weight(operands[4], 1);
  const double divisor = args.reduction == LossReduction::Mean ? total_weight[0] : 1;

  for_each_pick(grad_input, target, operands[3], args.ignore_index,
                [&](int64_t first, Picks& picks) {
                  Tile<double> gradient;
                  grad_output.load(first, picks.count, gradient.data());
                  for (int64_t i = 0; i < picks.count; ++i)
                    gradient[i] *= -picks.weight[i] / divisor;
                  scatter_picks(picks, grad_input, gradient);
                });
}

}  // namespace mapdev::kernels

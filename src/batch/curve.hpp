#pragma once

#include "batch/sizes.hpp"
#include "util/units.hpp"

namespace gpuseat::batch {

// Memory as a straight line in the batch size.
struct Line {
  Bytes fixed = 0;
  Bytes per_sample = 0;
};

// How the peak on one card follows the size, by the trials that fitted.
class Curve {
public:
  // Sizes come in rising order.
  void add(BatchSize size, Bytes peak);

  size_t points() const { return m_points.size(); }

  // For a size past the last. It takes two points.
  double predict(BatchSize size) const;

  // The largest size that should stay within `limit`; nothing if the peaks show no growth.
  std::optional<BatchSize> largest_within(Bytes limit) const;

  // Through the first point and the last.
  Line line() const;

  // The smallest size since which the peak has grown by no more than this fraction.
  BatchSize flat_since(double growth) const;

private:
  struct Point {
    double size;
    double peak;
  };

  const Point* well_before(const Point& point) const;

  std::vector<Point> m_points;
  // Of a parabola through the last point and an earlier one, the anchor.
  double m_anchor = 0;
  double m_slope = 0;
  double m_bend = 0;
};

}  // namespace gpuseat::batch

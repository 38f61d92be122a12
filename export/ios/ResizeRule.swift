import Foundation

/// Resizes a photo as the model was trained to see it. MediaPipe skips pixels, which changes labels.
struct ResizeRule {
    let width: Int, height: Int
    let crop: Double
    let stretch: Bool, bicubic: Bool

    /// For the decoder. A JPEG that is read at this fraction of its size is quicker, and is what training saw.
    func sampleSize(_ photoWidth: Int, _ photoHeight: Int) -> Int {
        let room = min(photoWidth, photoHeight) / (2 * Int(Double(max(width, height)) / crop))
        return [8, 4, 2].first { $0 <= room } ?? 1
    }

    /// From and to pixels of four bytes.
    func resized(_ pixels: [UInt8], _ photoWidth: Int, _ photoHeight: Int) -> [UInt8] {
        var wide = Int(Double(width) / crop), high = Int(Double(height) / crop)
        if !stretch {
            if photoWidth * high <= photoHeight * wide {
                high = wide * photoHeight / photoWidth
            } else {
                wide = high * photoWidth / photoHeight
            }
        }
        return resampled(resampled(pixels, photoWidth, wide, width), photoHeight, high, height)
    }

    /// Scales each line from `length` to `scaled` pixels and keeps the central `kept`. Lines become columns.
    private func resampled(_ pixels: [UInt8], _ length: Int, _ scaled: Int, _ kept: Int) -> [UInt8] {
        let lines = pixels.count / 4 / length, step = Double(length) / Double(scaled)
        let blur = max(step, 1)  // widening the filter is what antialiases
        let reach = bicubic ? 2 * blur : blur, offset = (Double(scaled - kept) / 2).rounded(.toNearestOrEven)
        var result = [UInt8](repeating: 0, count: 4 * kept * lines)
        for place in 0..<kept {
            let centre = (offset + Double(place) + 0.5) * step
            let taps = max(Int(centre - reach + 0.5), 0)..<min(Int(centre + reach + 0.5), length)
            let weights = taps.map { weight(abs(Double($0) + 0.5 - centre) / blur) }
            let total = weights.reduce(0, +)
            for line in 0..<lines {
                for channel in 0..<4 {
                    let start = 4 * (line * length + taps.lowerBound) + channel
                    var sum = 0.0
                    for k in weights.indices { sum += weights[k] * Double(pixels[start + 4 * k]) }
                    result[4 * (place * lines + line) + channel] = UInt8(clamping: Int((sum / total).rounded()))
                }
            }
        }
        return result
    }

    private func weight(_ x: Double) -> Double {
        if !bicubic { return max(1 - x, 0) }
        if x < 1 { return (1.5 * x - 2.5) * x * x + 1 }
        return x < 2 ? ((2.5 - 0.5 * x) * x - 4) * x + 2 : 0
    }
}

#if canImport(UIKit)
import ImageIO
import UIKit

extension ResizeRule {
    /// From the content of a picture file; nil if it is none.
    func prepare(_ file: Data) -> UIImage? {
        guard let whole = UIImage(data: file), let source = CGImageSourceCreateWithData(file as CFData, nil) else { return nil }
        let options = [kCGImageSourceSubsampleFactor: sampleSize(Int(whole.size.width), Int(whole.size.height))]
        guard let small = CGImageSourceCreateImageAtIndex(source, 0, options as CFDictionary) else { return nil }
        let photo = UIImage(cgImage: small, scale: 1, orientation: whole.imageOrientation)
        let wide = Int(photo.size.width), high = Int(photo.size.height)
        guard let upright = canvas(wide, high), let result = canvas(width, height) else { return nil }
        upright.translateBy(x: 0, y: CGFloat(high))
        upright.scaleBy(x: 1, y: -1)
        UIGraphicsPushContext(upright)
        photo.draw(at: .zero)
        UIGraphicsPopContext()
        let bytes = UnsafeRawBufferPointer(start: upright.data, count: 4 * wide * high)
        result.data?.copyMemory(from: resized([UInt8](bytes), wide, high), byteCount: 4 * width * height)
        return result.makeImage().map { UIImage(cgImage: $0) }
    }

    private func canvas(_ wide: Int, _ high: Int) -> CGContext? {
        CGContext(
            data: nil, width: wide, height: high, bitsPerComponent: 8, bytesPerRow: 4 * wide,
            space: CGColorSpaceCreateDeviceRGB(), bitmapInfo: CGImageAlphaInfo.premultipliedLast.rawValue)
    }
}
#endif

import CoreImage
import UIKit

/// Resizes a photo as the model was trained to see it. MediaPipe skips pixels, which changes labels.
struct ResizeRule {
    let width: CGFloat, height: CGFloat, crop: CGFloat
    let stretch: Bool
    // Without a working colour space, pixels are averaged as they are stored, as in training.
    private static let context = CIContext(options: [.workingColorSpace: NSNull()])

    func prepare(_ photo: UIImage) -> UIImage {
        let format = UIGraphicsImageRendererFormat()
        format.scale = photo.scale
        format.preferredRange = .standard
        let upright = UIGraphicsImageRenderer(size: photo.size, format: format).image { _ in photo.draw(at: .zero) }
        let source = CIImage(image: upright)!
        var across = floor(width / crop) / source.extent.width
        var down = floor(height / crop) / source.extent.height
        if !stretch {
            across = max(across, down)
            down = across
        }
        let scaled = source.clampedToExtent().applyingFilter(
            "CILanczosScaleTransform", parameters: [kCIInputScaleKey: down, kCIInputAspectRatioKey: across / down])
        let centre = CGRect(
            x: ((source.extent.width * across - width) / 2).rounded(),
            y: ((source.extent.height * down - height) / 2).rounded(),
            width: width, height: height)
        return UIImage(cgImage: ResizeRule.context.createCGImage(scaled, from: centre)!)
    }
}

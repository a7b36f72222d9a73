// The surface under a pixel: its normal and its material's values there.

#include geometry
#include lighting
#include rays
#include sampling

// What all the pixels of a triangle share. Directions are in the world.
struct Facet {
    in_rays: mat3x3f,
    material: Material, // with the instance's tint
    normal: vec3f,
    edges: mat2x3f,
    normals: mat3x3f,
    colors: mat3x3f,
    alphas: vec3f, // of the corners, times the material's
    has_colors: bool,
    uvs: mat3x2f,
    roles: u32, // a bit for each texture that the outputs depend on
    base_map: Map, // only without OTHER_MAPS
}

// Roles: the places of a material's textures.
const BASE_COLOR = 0u;
const METALLIC_ROUGHNESS = 1u;
const EMISSIVE = 3u;

// Where smooth normals were only guessed, a face that turns farther than this from them is flat.
const CREASE_COSINE = 0.77;

fn is_blended(material: Material) -> bool {
    return BLENDS && (material.flags & MATERIAL_BLEND) != 0u;
}

fn normals_of(piece: Piece, v: vec3u, face: vec3f) -> mat3x3f {
    let normals = mat3x3f(normal_of(piece, v.x), normal_of(piece, v.y), normal_of(piece, v.z));
    let is_guessed = POOL && (piece.flags & VERTEX_DERIVED_NORMALS) != 0u;
    if is_guessed {
        // Under mixed winding, a guessed normal may point to either side.
        let cosines = face * normals;
        let sides = sign(cosines);
        if any(abs(cosines) < vec3f(CREASE_COSINE)) {
            return mat3x3f(face, face, face);
        }
        return mat3x3f(normals[0] * sides.x, normals[1] * sides.y, normals[2] * sides.z);
    }
    return normals;
}

fn facet_of(piece: Piece, triangle: u32) -> Facet {
    let draw = &draws[piece.draw];
    let corners = corners_of(piece, triangle);
    let v = corners.vertices;
    let positions = positions_of(piece, v);
    let world_from_shape = linear_part(transpose(views[piece.view].world_from_rays))
        * linear_part(piece.rays_from_shape) * (1.0 / (*draw).scale);
    let turn = cofactors(world_from_shape);
    let face = normal_of_corners(positions);

    var facet: Facet;
    facet.in_rays = in_ray_space(piece, positions);
    facet.material = material_of(piece, corners);
    let tint = vec3f(unpack2x16float((*draw).tint_fade.x), unpack2x16float((*draw).tint_fade.y).x);
    facet.material.base_color *= tint;
    facet.normal = unit(turn * face, vec3f(0.0));
    facet.normals = turn * normals_of(piece, v, face);
    if (facet.material.flags & MATERIAL_FLAT) != 0u {
        facet.normals = mat3x3f(facet.normal, facet.normal, facet.normal);
    }
    facet.has_colors = (piece.flags & VERTEX_COLORS) != 0u;
    if facet.has_colors {
        facet.colors = mat3x3f(color_of(piece, v.x), color_of(piece, v.y), color_of(piece, v.z));
    }
    facet.alphas = vec3f(facet.material.alpha);
    if is_blended(facet.material) && facet.has_colors {
        facet.alphas *= alpha_bytes_of(piece, v) / 255.0;
    }
    if TEXTURES {
        let edges = mat2x3f(positions[1] - positions[0], positions[2] - positions[0]);
        facet.edges = world_from_shape * edges;
        facet.uvs = uvs_of(piece, v);
        let is_lit = COLOR && (facet.material.flags & MATERIAL_UNLIT) == 0u;
        let is_used = (facet.material.textures != vec4u(NONE)) & vec4(COLOR, is_lit, true, is_lit);
        facet.roles = dot(vec4u(is_used), vec4u(1u, 2u, 4u, 8u));
        if !OTHER_MAPS && COLOR && facet.roles != 0u {
            facet.base_map = map_at(facet.material.textures[BASE_COLOR]);
        }
    }
    return facet;
}

// The tangent frame follows the triangle's uvs; a normal map's green points up the image.
fn bumped(normal: vec3f, edges: mat2x3f, uvs: mat3x2f, texture: Texture, bump: vec3f) -> vec3f {
    let sides = Footprint(vec2f(0.0), mat2x2f(uvs[1] - uvs[0], uvs[2] - uvs[0]));
    let uv_edges = in_image(texture, sides).steps;
    let side = sign(determinant(uv_edges));
    let along_u = edges * vec2f(uv_edges[1].y, -uv_edges[0].y) * side;
    let along_v = edges * vec2f(-uv_edges[1].x, uv_edges[0].x) * side;
    let tangent = unit(along_u - normal * dot(normal, along_u), vec3f(0.0));
    let across = cross(normal, tangent);
    return unit(mat3x3f(tangent, across * -sign(dot(across, along_v)), normal) * bump, normal);
}

fn textured(plain: Surface, facet: Facet, at: Footprint) -> Surface {
    var surface = plain;
    let anisotropic_role = select(EMISSIVE, BASE_COLOR, (facet.roles & (1u << BASE_COLOR)) != 0u);
    // One loop keeps one copy of the sampler in the shader.
    for (var roles = facet.roles; roles != 0u; roles &= roles - 1u) {
        let role = select(BASE_COLOR, firstTrailingBit(roles), OTHER_MAPS);
        var map = facet.base_map;
        if OTHER_MAPS {
            map = map_at(facet.material.textures[role]);
        }
        let is_srgb = role == BASE_COLOR || role == EMISSIVE;
        let texel = sample_map(map, at, is_srgb, role == anisotropic_role);
        let value = texel.rgb;
        if role == BASE_COLOR {
            surface.opacity *= texel.a;
            surface.albedo *= value;
        } else if role == METALLIC_ROUGHNESS {
            surface.roughness *= value.g;
            surface.metallic *= value.b;
        } else if role == EMISSIVE {
            surface.emissive *= value;
        } else if NORMAL_MAPS {
            let bump = (2.0 * value - 1.0) * vec3f(vec2f(facet.material.normal_scale), 1.0);
            surface.normal = bumped(surface.normal, facet.edges, facet.uvs, map.texture, bump);
        }
    }
    return surface;
}

fn surface_at(facet: Facet, view: u32, pixel: vec2i, to_eye: vec3f) -> Surface {
    let ray = ray_at(view, pixel);
    let weights = weights_within(products_at(facet.in_rays, ray));

    // Both sides are drawn, so normals are turned to the side that the camera sees.
    var surface: Surface;
    let face_normal = select(facet.normal, to_eye, all(facet.normal == vec3f(0.0)));
    surface.face_normal = faceForward(face_normal, -to_eye, face_normal);
    let normal = unit(facet.normals * weights, face_normal);
    // The eye has a say too, since a sliver of a coarse cut may stand at any angle to the surface.
    surface.normal = faceForward(normal, -surface.face_normal - to_eye, normal);

    let material = facet.material;
    let color = select(vec3f(1.0), facet.colors * weights, facet.has_colors);
    surface.albedo = material.base_color * color;
    surface.opacity = dot(facet.alphas, weights);
    surface.emissive = material.emissive;
    surface.metallic = material.metallic;
    surface.roughness = material.roughness;
    surface.is_unlit = (material.flags & MATERIAL_UNLIT) != 0u;
    if TEXTURES && (COLOR || NORMAL_MAPS) && facet.roles != 0u {
        let at = uv_footprint(facet.in_rays, facet.uvs, ray, ray_steps(view, pixel));
        surface = textured(surface, facet, at);
    }
    surface.opacity = select(1.0, saturate(surface.opacity), is_blended(material));
    return surface;
}
